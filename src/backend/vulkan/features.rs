//! The optional features of a device, and the capabilities of SPIR-V that each allows.

use super::properties::Properties;
use super::shader::atomics::{
    Atomic,
    AtomicMemory::{Buffer, Image, Shared},
    Operation::{Add, Basic, MinMax},
};
use crate::tensor::Scalar::{F16, F32, F64, U64};
use ash::vk::{self, StructureType as S, SubgroupFeatureFlags as Subgroup};
use rspirv::spirv::Capability::{self, *};
use rustc_hash::FxHashSet;
use std::ffi::{CStr, c_void};

/// No structure in the table has more features than this.
const MAX_FEATURES: usize = 20;
/// An extension with this version is not part of any Vulkan that is used.
const NEVER: u32 = u32::MAX;

struct Extension {
    name: &'static CStr,
    /// It is part of Vulkan 1 from this minor version on.
    core: u32,
    /// Its features, if it has any, are in a structure of this type.
    structure: Option<S>,
    /// Each of its first features allows these capabilities. Any later feature stays off.
    features: &'static [&'static [Capability]],
}

const fn with(name: &'static CStr, core: u32, structure: S, features: &'static [&'static [Capability]]) -> Extension {
    Extension { name, core, structure: Some(structure), features }
}

const fn plain(name: &'static CStr, core: u32, capabilities: &'static [&'static [Capability]]) -> Extension {
    Extension { name, core, structure: None, features: capabilities }
}

/// It follows the table of capabilities in the Vulkan specification. ash does not know the numbered structures.
#[rustfmt::skip]
const EXTENSIONS: &[Extension] = &[
    with(c"VK_KHR_16bit_storage", 1, S::PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES,
        &[&[StorageBuffer16BitAccess], &[UniformAndStorageBuffer16BitAccess], &[StoragePushConstant16]]),
    with(c"VK_KHR_variable_pointers", 1, S::PHYSICAL_DEVICE_VARIABLE_POINTERS_FEATURES,
        &[&[VariablePointersStorageBuffer], &[VariablePointers]]),
    with(c"VK_KHR_8bit_storage", 2, S::PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES,
        &[&[StorageBuffer8BitAccess], &[UniformAndStorageBuffer8BitAccess], &[StoragePushConstant8]]),
    with(c"VK_KHR_shader_float16_int8", 2, S::PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES, &[&[Float16], &[Int8]]),
    with(c"VK_KHR_shader_atomic_int64", 2, INTEGER_ATOMICS, &[&[Int64Atomics], &[Int64Atomics]]),
    with(c"VK_KHR_buffer_device_address", 2, S::PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
        &[&[PhysicalStorageBufferAddresses]]),
    with(c"VK_KHR_vulkan_memory_model", 2, S::PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES,
        &[&[VulkanMemoryModel], &[VulkanMemoryModelDeviceScope], &[]]),
    with(c"VK_EXT_scalar_block_layout", 2, S::PHYSICAL_DEVICE_SCALAR_BLOCK_LAYOUT_FEATURES, &[&[]]),
    with(c"VK_KHR_uniform_buffer_standard_layout", 2, S::PHYSICAL_DEVICE_UNIFORM_BUFFER_STANDARD_LAYOUT_FEATURES, &[&[]]),
    with(c"VK_KHR_shader_subgroup_extended_types", 2, S::PHYSICAL_DEVICE_SHADER_SUBGROUP_EXTENDED_TYPES_FEATURES, &[&[]]),
    plain(c"VK_KHR_shader_float_controls", 2, &[]),
    plain(c"VK_EXT_descriptor_indexing", 2, &[&[ShaderNonUniform]]),
    plain(c"VK_KHR_format_feature_flags2", 3, &[&[StorageImageReadWithoutFormat, StorageImageWriteWithoutFormat]]),
    with(c"VK_EXT_subgroup_size_control", 3, SUBGROUP_SIZES, &[&[], &[]]),
    with(c"VK_KHR_maintenance4", 3, S::PHYSICAL_DEVICE_MAINTENANCE_4_FEATURES, &[&[]]),
    with(c"VK_KHR_zero_initialize_workgroup_memory", 3, ZEROED_MEMORY, &[&[]]),
    with(c"VK_KHR_shader_integer_dot_product", 3, S::PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
        &[&[DotProduct, DotProductInputAll, DotProductInput4x8Bit, DotProductInput4x8BitPacked]]),
    plain(c"VK_KHR_shader_non_semantic_info", 3, &[]),
    plain(c"VK_EXT_shader_subgroup_ballot", NEVER, &[&[SubgroupBallotKHR]]),
    plain(c"VK_EXT_shader_subgroup_vote", NEVER, &[&[SubgroupVoteKHR]]),
    with(c"VK_EXT_shader_atomic_float", NEVER, FLOAT_ATOMICS,
        &[&[], &[AtomicFloat32AddEXT], &[], &[AtomicFloat64AddEXT], &[], &[AtomicFloat32AddEXT], &[],
            &[AtomicFloat64AddEXT], &[], &[AtomicFloat32AddEXT]]),
    with(c"VK_EXT_shader_atomic_float2", NEVER, MORE_FLOAT_ATOMICS,
        &[&[], &[AtomicFloat16AddEXT], &[AtomicFloat16MinMaxEXT], &[AtomicFloat32MinMaxEXT], &[AtomicFloat64MinMaxEXT],
            &[], &[AtomicFloat16AddEXT], &[AtomicFloat16MinMaxEXT], &[AtomicFloat32MinMaxEXT],
            &[AtomicFloat64MinMaxEXT], &[AtomicFloat32MinMaxEXT]]),
    with(c"VK_INTEL_shader_integer_functions2", NEVER, S::PHYSICAL_DEVICE_SHADER_INTEGER_FUNCTIONS_2_FEATURES_INTEL,
        &[&[IntegerFunctions2INTEL]]),
    with(c"VK_ARM_shader_core_builtins", NEVER, S::PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_FEATURES_ARM,
        &[&[CoreBuiltinsARM]]),
    with(c"VK_KHR_shader_clock", NEVER, S::PHYSICAL_DEVICE_SHADER_CLOCK_FEATURES_KHR, &[&[ShaderClockKHR], &[]]),
    with(c"VK_KHR_shader_subgroup_rotate", NEVER, S::PHYSICAL_DEVICE_SHADER_SUBGROUP_ROTATE_FEATURES_KHR,
        &[&[GroupNonUniformRotateKHR], &[]]),
    with(c"VK_KHR_shader_subgroup_uniform_control_flow", NEVER,
        S::PHYSICAL_DEVICE_SHADER_SUBGROUP_UNIFORM_CONTROL_FLOW_FEATURES_KHR, &[&[]]),
    with(c"VK_KHR_shader_maximal_reconvergence", NEVER, S::PHYSICAL_DEVICE_SHADER_MAXIMAL_RECONVERGENCE_FEATURES_KHR,
        &[&[]]),
    with(c"VK_KHR_shader_expect_assume", NEVER, S::PHYSICAL_DEVICE_SHADER_EXPECT_ASSUME_FEATURES_KHR,
        &[&[ExpectAssumeKHR]]),
    with(c"VK_KHR_shader_float_controls2", NEVER, S::PHYSICAL_DEVICE_SHADER_FLOAT_CONTROLS_2_FEATURES_KHR,
        &[&[FloatControls2]]),
    with(c"VK_KHR_workgroup_memory_explicit_layout", NEVER,
        S::PHYSICAL_DEVICE_WORKGROUP_MEMORY_EXPLICIT_LAYOUT_FEATURES_KHR,
        &[&[WorkgroupMemoryExplicitLayoutKHR], &[], &[WorkgroupMemoryExplicitLayout8BitAccessKHR],
            &[WorkgroupMemoryExplicitLayout16BitAccessKHR]]),
    with(c"VK_KHR_cooperative_matrix", NEVER, S::PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR,
        &[&[CooperativeMatrixKHR]]),
    with(c"VK_NV_cooperative_matrix2", NEVER, FLEXIBLE_MATRICES,
        &[&[], &[], &[CooperativeMatrixReductionsNV], &[CooperativeMatrixConversionsNV],
            &[CooperativeMatrixPerElementOperationsNV], &[TensorAddressingNV, CooperativeMatrixTensorAddressingNV],
            &[CooperativeMatrixBlockLoadsNV]]),
    with(c"VK_KHR_shader_bfloat16", NEVER, S::from_raw(1_000_141_000),
        &[&[BFloat16TypeKHR], &[BFloat16DotProductKHR], &[BFloat16CooperativeMatrixKHR]]),
    with(c"VK_EXT_shader_float8", NEVER, S::from_raw(1_000_567_000), &[&[Float8EXT], &[Float8CooperativeMatrixEXT]]),
    with(c"VK_EXT_shader_replicated_composites", NEVER, S::from_raw(1_000_564_000), &[&[ReplicatedCompositesEXT]]),
    with(c"VK_NV_shader_sm_builtins", NEVER, S::PHYSICAL_DEVICE_SHADER_SM_BUILTINS_FEATURES_NV, &[&[ShaderSMBuiltinsNV]]),
];

const SUBGROUP_SIZES: S = S::PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES;
const ZEROED_MEMORY: S = S::PHYSICAL_DEVICE_ZERO_INITIALIZE_WORKGROUP_MEMORY_FEATURES;
const FLEXIBLE_MATRICES: S = S::from_raw(1_000_593_000);
const INTEGER_ATOMICS: S = S::PHYSICAL_DEVICE_SHADER_ATOMIC_INT64_FEATURES;
const FLOAT_ATOMICS: S = S::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT;
const MORE_FLOAT_ATOMICS: S = S::PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_2_FEATURES_EXT;

/// Each structure's features are in its own order. One capability stands for several of them.
#[rustfmt::skip]
const ATOMICS: [(S, &[Atomic]); 3] = [
    (INTEGER_ATOMICS, &[Atomic(Buffer, U64, Basic), Atomic(Shared, U64, Basic)]),
    (FLOAT_ATOMICS, &[
        Atomic(Buffer, F32, Basic), Atomic(Buffer, F32, Add), Atomic(Buffer, F64, Basic), Atomic(Buffer, F64, Add),
        Atomic(Shared, F32, Basic), Atomic(Shared, F32, Add), Atomic(Shared, F64, Basic), Atomic(Shared, F64, Add),
        Atomic(Image, F32, Basic), Atomic(Image, F32, Add),
    ]),
    (MORE_FLOAT_ATOMICS, &[
        Atomic(Buffer, F16, Basic), Atomic(Buffer, F16, Add), Atomic(Buffer, F16, MinMax),
        Atomic(Buffer, F32, MinMax), Atomic(Buffer, F64, MinMax),
        Atomic(Shared, F16, Basic), Atomic(Shared, F16, Add), Atomic(Shared, F16, MinMax),
        Atomic(Shared, F32, MinMax), Atomic(Shared, F64, MinMax),
        Atomic(Image, F32, MinMax),
    ]),
];

const ALWAYS: [Capability; 10] = [
    Matrix,
    Shader,
    Sampled1D,
    Image1D,
    SampledBuffer,
    ImageBuffer,
    ImageQuery,
    DerivativeControl,
    StorageImageExtendedFormats,
    DeviceGroup,
];

const SUBGROUP_OPERATIONS: [(Subgroup, Capability); 8] = [
    (Subgroup::BASIC, GroupNonUniform),
    (Subgroup::VOTE, GroupNonUniformVote),
    (Subgroup::ARITHMETIC, GroupNonUniformArithmetic),
    (Subgroup::BALLOT, GroupNonUniformBallot),
    (Subgroup::SHUFFLE, GroupNonUniformShuffle),
    (Subgroup::SHUFFLE_RELATIVE, GroupNonUniformShuffleRelative),
    (Subgroup::CLUSTERED, GroupNonUniformClustered),
    (Subgroup::QUAD, GroupNonUniformQuad),
];

/// Every structure of features is laid out as a part of this one.
#[repr(C)]
struct Structure {
    kind: S,
    next: *mut c_void,
    flags: [vk::Bool32; MAX_FEATURES],
}

/// All the features for compute shaders that a device has. None of them makes an access to memory robust.
pub struct ComputeFeatures {
    pub extensions: Vec<&'static CStr>,
    core: vk::PhysicalDeviceFeatures,
    structures: Vec<Structure>,
    pub capabilities: FxHashSet<Capability>,
}

impl ComputeFeatures {
    pub fn of(device: &Properties) -> Self {
        let (extensions, core, structures) = Default::default();
        let mut features = Self { extensions, core, structures, capabilities: ALWAYS.into_iter().collect() };
        for extension in EXTENSIONS {
            // Each of the newer extensions depends on something that Vulkan 1.2 has.
            let is_usable = device.has(extension.name) && (extension.core != NEVER || device.minor_version >= 2);
            if device.minor_version >= extension.core || is_usable {
                features.add(extension, device);
            }
        }
        // SAFETY: the handle is one of the instance's.
        features.add_core(unsafe { device.instance.raw.get_physical_device_features(device.handle) });
        features.add_properties(device);
        features
    }

    fn add(&mut self, extension: &Extension, device: &Properties) {
        if device.minor_version < extension.core {
            self.extensions.push(extension.name);
        }
        let mut flags = [vk::TRUE; MAX_FEATURES];
        if let Some(kind) = extension.structure {
            let mut structure = Structure { kind, next: std::ptr::null_mut(), flags: [vk::FALSE; MAX_FEATURES] };
            let mut all = vk::PhysicalDeviceFeatures2 { p_next: (&raw mut structure).cast(), ..Default::default() };
            // SAFETY: the device knows this type of structure, which is no larger than ours.
            unsafe { device.instance.raw.get_physical_device_features2(device.handle, &mut all) };
            structure.flags[extension.features.len()..].fill(vk::FALSE);
            flags = structure.flags;
            self.structures.push(structure);
        }
        for (&capabilities, flag) in extension.features.iter().zip(flags) {
            self.allow(capabilities, flag);
        }
    }

    fn allow(&mut self, capabilities: &[Capability], flag: vk::Bool32) -> vk::Bool32 {
        if flag == vk::TRUE {
            self.capabilities.extend(capabilities);
        }
        flag
    }

    fn add_core(&mut self, has: vk::PhysicalDeviceFeatures) {
        self.core = vk::PhysicalDeviceFeatures {
            shader_float64: self.allow(&[Float64], has.shader_float64),
            shader_int64: self.allow(&[Int64], has.shader_int64),
            shader_int16: self.allow(&[Int16], has.shader_int16),
            shader_image_gather_extended: self.allow(&[ImageGatherExtended], has.shader_image_gather_extended),
            image_cube_array: self.allow(&[ImageCubeArray, SampledCubeArray], has.image_cube_array),
            shader_storage_image_extended_formats: has.shader_storage_image_extended_formats,
            shader_storage_image_read_without_format: self
                .allow(&[StorageImageReadWithoutFormat], has.shader_storage_image_read_without_format),
            shader_storage_image_write_without_format: self
                .allow(&[StorageImageWriteWithoutFormat], has.shader_storage_image_write_without_format),
            ..Default::default()
        };
    }

    fn add_properties(&mut self, Properties { subgroup, floats, .. }: &Properties) {
        for (operation, capability) in SUBGROUP_OPERATIONS {
            self.allow(&[capability], subgroup.supported_operations.contains(operation).into());
        }
        self.allow(&[DenormPreserve], floats.shader_denorm_preserve_float16 | floats.shader_denorm_preserve_float32);
        let flushes = floats.shader_denorm_flush_to_zero_float16 | floats.shader_denorm_flush_to_zero_float32;
        self.allow(&[DenormFlushToZero], flushes);
        self.allow(&[SignedZeroInfNanPreserve], floats.shader_signed_zero_inf_nan_preserve_float32);
        self.allow(
            &[RoundingModeRTE],
            floats.shader_rounding_mode_rte_float16 | floats.shader_rounding_mode_rte_float32,
        );
        self.allow(
            &[RoundingModeRTZ],
            floats.shader_rounding_mode_rtz_float16 | floats.shader_rounding_mode_rtz_float32,
        );
    }

    pub fn has(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }

    fn flag(&self, kind: S, at: usize) -> bool {
        self.structures.iter().any(|structure| structure.kind == kind && structure.flags[at] == vk::TRUE)
    }

    pub fn has_atomic(&self, atomic: Atomic) -> bool {
        ATOMICS
            .iter()
            .any(|(kind, all)| all.iter().position(|own| *own == atomic).is_some_and(|at| self.flag(*kind, at)))
    }

    /// Tells whether a storage image of any format may be read, and written, by a shader that names no format.
    pub fn needs_no_image_format(&self) -> [bool; 2] {
        [self.core.shader_storage_image_read_without_format, self.core.shader_storage_image_write_without_format]
            .map(|flag| flag == vk::TRUE)
    }

    pub fn controls_subgroup_size(&self) -> bool {
        self.flag(SUBGROUP_SIZES, 0)
    }

    pub fn has_full_subgroups(&self) -> bool {
        self.flag(SUBGROUP_SIZES, 1)
    }

    pub fn zeroes_workgroup_memory(&self) -> bool {
        self.flag(ZEROED_MEMORY, 0)
    }

    /// Tells whether cooperative matrices may have other sizes than those that the device lists.
    pub fn has_flexible_matrices(&self) -> bool {
        self.flag(FLEXIBLE_MATRICES, 1)
    }

    /// Links the structures, to make a device with.
    pub fn chain(&mut self) -> vk::PhysicalDeviceFeatures2<'_> {
        let mut next = std::ptr::null_mut();
        for structure in &mut self.structures {
            structure.next = next;
            next = std::ptr::from_mut(structure).cast();
        }
        vk::PhysicalDeviceFeatures2 { p_next: next, features: self.core, ..Default::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has the atomics of a device whose driver fills in this structure.
    fn with<T: Copy>(own: T) -> ComputeFeatures {
        let mut structure = Structure { kind: S::default(), next: std::ptr::null_mut(), flags: [0; MAX_FEATURES] };
        // SAFETY: a structure of features is laid out as a part of ours.
        unsafe { (&raw mut structure).cast::<T>().write(own) };
        let (extensions, core, capabilities) = Default::default();
        ComputeFeatures { extensions, core, structures: vec![structure], capabilities }
    }

    fn atomics(features: &ComputeFeatures) -> Vec<Atomic> {
        ATOMICS.iter().flat_map(|(_, all)| *all).copied().filter(|&own| features.has_atomic(own)).collect()
    }

    #[test]
    fn each_kind_of_memory_has_its_own_atomics() {
        let sums = vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT::default();
        let more = vk::PhysicalDeviceShaderAtomicFloat2FeaturesEXT::default();
        let integers = vk::PhysicalDeviceShaderAtomicInt64Features::default();
        let devices = [
            (with(sums.shader_buffer_float32_atomic_add(true)), Atomic(Buffer, F32, Add)),
            (with(sums.shader_shared_float32_atomic_add(true)), Atomic(Shared, F32, Add)),
            (with(sums.shader_image_float32_atomic_add(true)), Atomic(Image, F32, Add)),
            (with(more.shader_shared_float16_atomics(true)), Atomic(Shared, F16, Basic)),
            (with(more.shader_image_float32_atomic_min_max(true)), Atomic(Image, F32, MinMax)),
            (with(integers.shader_shared_int64_atomics(true)), Atomic(Shared, U64, Basic)),
        ];
        devices.iter().for_each(|(features, only)| assert_eq!(atomics(features), [*only]));
    }
}

//! Makes a pipeline of an entry point and its constants, once it is known to suit the device.

use super::commands::{MAX_DESCRIPTORS, MAX_SETS};
use super::gpu::{Gpu, Owned};
use super::shader::atomics::optional_atomics;
use super::shader::{
    Abilities, BindingMargins, Interface, MatrixType, Requirements, Resource, ResourceKind, ShaderCode, SpirvModule,
};
use super::shader::{with_loop_alarm, with_margins, with_plain_accesses, with_poison};
use super::{failed, validation};
use crate::backend::Result;
use crate::backend::tool::does_not_compile;
use crate::job::LaunchLimits;
use crate::outcome::{Cause, Fault};
use crate::tensor::Scalar;
use ash::vk::{self, ComponentTypeKHR as Component, DescriptorType as Descriptor};
use std::ffi::CString;
use std::rc::Rc;

/// Vulkan 1.0 to 1.3 take SPIR-V 1 up to these minor versions.
const SPIRV_VERSIONS: [u8; 4] = [0, 3, 5, 6];
/// A driver may take memory for each number up to a set's last binding.
const MAX_SLOTS: u32 = 1 << 20;

/// What tells the pipelines of one program apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Variant {
    pub entry_point: usize,
    /// Each constant that is set has its id and its bits here.
    pub constants: Vec<(u32, u64)>,
    pub subgroup_size: Option<u32>,
    /// The shader of a launch that is timed must be left as it is.
    pub is_timed: bool,
    /// The buffers whose lengths the shader asks for are bound with a part of their guard bands.
    pub has_margins: bool,
}

pub struct Pipeline {
    pub pipeline: Owned<vk::Pipeline>,
    pub layout: Owned<vk::PipelineLayout>,
    pub sets: Vec<Owned<vk::DescriptorSetLayout>>,
    pub group: [u64; 3],
    pub margins: BindingMargins,
    /// The shader writes to the buffer at this binding of set 0 if the driver cuts its loops short.
    pub loop_alarm: Option<u32>,
}

pub fn descriptor_type(resource: &Resource) -> Descriptor {
    match resource.kind {
        ResourceKind::Uniform(_) => Descriptor::UNIFORM_BUFFER,
        ResourceKind::Image(image) if image.is_storage => Descriptor::STORAGE_IMAGE,
        ResourceKind::Image(image) if image.has_sampler => Descriptor::COMBINED_IMAGE_SAMPLER,
        ResourceKind::Image(_) => Descriptor::SAMPLED_IMAGE,
        ResourceKind::Sampler => Descriptor::SAMPLER,
        ResourceKind::Storage(_) | ResourceKind::Unsupported(_) => Descriptor::STORAGE_BUFFER,
    }
}

impl Pipeline {
    pub fn new(
        gpu: &Rc<Gpu>,
        limits: LaunchLimits,
        code: &ShaderCode,
        interface: &Interface,
        variant: &Variant,
    ) -> Result<Self> {
        let wgsl = match code {
            ShaderCode::Spirv(module) => return Self::of_spirv(gpu, limits, module, interface, variant, true),
            ShaderCode::Wgsl(wgsl) => wgsl,
        };
        let (capabilities, zeroes_workgroup_memory) =
            (&gpu.features.capabilities, gpu.features.zeroes_workgroup_memory());
        let device = Abilities { capabilities, zeroes_workgroup_memory };
        let module = wgsl.specialise(&interface.entry_point, &variant.constants, &device);
        let module = module.map_err(|error| does_not_compile(&format!("with these overrides: {}", error.message)))?;
        // WGSL starts its shared memory as zeros, and its overrides are in the module by now.
        Self::of_spirv(gpu, limits, &module, interface, &Variant { constants: Vec::new(), ..*variant }, false)
    }

    fn of_spirv(
        gpu: &Rc<Gpu>,
        limits: LaunchLimits,
        module: &SpirvModule,
        interface: &Interface,
        variant: &Variant,
        needs_poison: bool,
    ) -> Result<Self> {
        check_module(gpu, module)?;
        check_interface(gpu, interface)?;
        let needs = Requirements::of(module, &interface.entry_point, &variant.constants);
        let needs = needs.filter(|needs| !needs.group.contains(&0));
        let needs =
            needs.ok_or_else(|| Fault::new(Cause::Launch, "with these constants, a group has no work items"))?;
        limits.check_group(needs.group, needs.shared_bytes)?;
        check_matrices(gpu, &needs.matrices)?;

        let (name, items) = (&interface.entry_point, needs.group.iter().product::<u64>() as u32);
        let (edited, margins) = variant.has_margins.then(|| with_margins(module)).flatten().unzip();
        let module = edited.as_ref().unwrap_or(module);
        let is_poisoned = needs_poison && !variant.is_timed;
        let edited = is_poisoned.then(|| with_poison(module, name, &variant.constants, items)).flatten();
        let module = edited.as_ref().unwrap_or(module);
        let binding = binding_for_loop_alarm(gpu, interface).filter(|_| !variant.is_timed);
        let (edited, loop_alarm) = binding.and_then(|at| Some((with_loop_alarm(module, name, at)?, at))).unzip();
        let module = edited.as_ref().unwrap_or(module);
        let edited = gpu.properties.instance.is_validated.then(|| with_plain_accesses(module)).flatten();
        let module = edited.as_ref().unwrap_or(module);

        let sets = set_layouts(gpu, interface, loop_alarm)?;
        let layout = pipeline_layout(gpu, interface, &sets)?;
        let pipeline = compile(gpu, &module.words, interface, variant, &needs, layout.handle);
        validation::take_error()?;
        let margins = margins.unwrap_or_default();
        Ok(Self { pipeline: pipeline?, layout, sets, group: needs.group, margins, loop_alarm })
    }
}

/// Only lavapipe needs the alarm, and it needs room for one more storage buffer.
fn binding_for_loop_alarm(gpu: &Gpu, interface: &Interface) -> Option<u32> {
    let buffers = used(interface).filter(|resource| descriptor_type(resource) == Descriptor::STORAGE_BUFFER).count();
    let has_room = buffers < gpu.limits().max_per_stage_descriptor_storage_buffers as usize;
    let is_free = |binding: &u32| interface.resources.iter().all(|own| (own.set, own.binding) != (0, *binding));
    (0..).find(is_free).filter(|_| has_room && gpu.properties.driver.driver_id == vk::DriverId::MESA_LLVMPIPE)
}

fn check_module(gpu: &Gpu, module: &SpirvModule) -> Result<()> {
    let (version, newest) = (module.version, (1, SPIRV_VERSIONS[gpu.properties.minor_version as usize]));
    if version > newest {
        let (version, newest) = (format!("{}.{}", version.0, version.1), newest.1);
        return Err(Fault::unsuited(format!(
            "the shader is SPIR-V {version}, and the device takes at most 1.{newest}"
        )));
    }
    let lacking = module.capabilities().filter(|&capability| !gpu.features.has(capability));
    let mut names = Vec::from_iter(lacking.map(|capability| format!("{capability:?}")));
    if names.is_empty() {
        names.extend(optional_atomics(module).find(|&own| !gpu.features.has_atomic(own)).map(|own| own.to_string()));
    }
    match &names[..] {
        [] => Ok(()),
        names => {
            Err(Fault::unsuited(format!("the shader needs {}, which the device does not offer", names.join(" and "))))
        }
    }
}

fn used(interface: &Interface) -> impl Iterator<Item = &Resource> {
    interface.resources.iter().filter(|resource| resource.is_used)
}

fn push_size(interface: &Interface) -> u32 {
    interface.push_constants.as_ref().map_or(0, |block| block.size.next_multiple_of(4).max(4))
}

fn check_interface(gpu: &Gpu, interface: &Interface) -> Result<()> {
    let limits = gpu.limits();
    let count =
        |kinds: &[Descriptor]| used(interface).filter(|one| kinds.contains(&descriptor_type(one))).count() as u32;
    let combined = Descriptor::COMBINED_IMAGE_SAMPLER;
    let uniforms = used(interface).map(|one| if let ResourceKind::Uniform(block) = &one.kind { block.size } else { 0 });
    let largest_block = uniforms.max().unwrap_or(0);
    let last_binding = used(interface).map(|resource| resource.binding).max().unwrap_or(0);
    let needs = [
        ("descriptor sets", set_count(interface), limits.max_bound_descriptor_sets.min(MAX_SETS)),
        ("bindings", used(interface).count() as u32, limits.max_per_stage_resources.min(MAX_DESCRIPTORS)),
        ("slots for bindings in a set", last_binding.saturating_add(1), MAX_SLOTS),
        ("bytes of push constants", push_size(interface), limits.max_push_constants_size),
        ("bytes in a uniform block", largest_block, limits.max_uniform_buffer_range),
        ("storage buffers", count(&[Descriptor::STORAGE_BUFFER]), limits.max_per_stage_descriptor_storage_buffers),
        ("uniform blocks", count(&[Descriptor::UNIFORM_BUFFER]), limits.max_per_stage_descriptor_uniform_buffers),
        ("storage images", count(&[Descriptor::STORAGE_IMAGE]), limits.max_per_stage_descriptor_storage_images),
        (
            "sampled images",
            count(&[Descriptor::SAMPLED_IMAGE, combined]),
            limits.max_per_stage_descriptor_sampled_images,
        ),
        ("samplers", count(&[Descriptor::SAMPLER, combined]), limits.max_per_stage_descriptor_samplers),
    ];
    match needs.into_iter().find(|(_, needed, most)| needed > most) {
        Some((what, needed, most)) => {
            Err(Fault::unsuited(format!("the shader has {needed} {what}, and at most {most} can be bound here")))
        }
        None => Ok(()),
    }
}

/// A driver may crash on a matrix that is in none of its products.
fn check_matrices(gpu: &Gpu, matrices: &[MatrixType]) -> Result<()> {
    if matrices.is_empty() || gpu.features.has_flexible_matrices() {
        return Ok(());
    }
    let mut known = Vec::new();
    for product in gpu.properties.matrix_products().map_err(failed("listing the cooperative matrices"))? {
        let (m, n, k) = (product.m_size, product.n_size, product.k_size);
        let parts = [
            (product.a_type, m, k, 0),
            (product.b_type, k, n, 1),
            (product.c_type, m, n, 2),
            (product.result_type, m, n, 2),
        ];
        for (component, rows, columns, role) in parts {
            known.push(MatrixType { scalar: scalar_of(component), rows, columns, role });
        }
    }
    match matrices.iter().find(|matrix| !known.contains(matrix)) {
        Some(MatrixType { scalar, rows, columns, .. }) => Err(Fault::unsuited(format!(
            "the device has no such cooperative matrix as the shader's {rows} × {columns} of {scalar}"
        ))),
        None => Ok(()),
    }
}

/// Reflection takes an 8-bit float for a byte, and so does this.
fn scalar_of(component: Component) -> Scalar {
    const BFLOAT16: Component = Component::from_raw(1_000_141_000);
    match component {
        Component::FLOAT16 => Scalar::F16,
        BFLOAT16 => Scalar::Bf16,
        Component::FLOAT32 => Scalar::F32,
        Component::FLOAT64 => Scalar::F64,
        Component::SINT8 => Scalar::I8,
        Component::SINT16 => Scalar::I16,
        Component::SINT32 => Scalar::I32,
        Component::SINT64 => Scalar::I64,
        Component::UINT16 => Scalar::U16,
        Component::UINT32 => Scalar::U32,
        Component::UINT64 => Scalar::U64,
        _ => Scalar::U8,
    }
}

fn set_count(interface: &Interface) -> u32 {
    used(interface).map(|resource| resource.set.saturating_add(1)).max().unwrap_or(0)
}

fn set_layouts(
    gpu: &Rc<Gpu>,
    interface: &Interface,
    loop_alarm: Option<u32>,
) -> Result<Vec<Owned<vk::DescriptorSetLayout>>> {
    let mut all: Vec<_> = used(interface).map(|own| (own.set, own.binding, descriptor_type(own))).collect();
    all.extend(loop_alarm.map(|binding| (0, binding, Descriptor::STORAGE_BUFFER)));
    let binding = |&(_, binding, kind): &(u32, u32, Descriptor)| {
        vk::DescriptorSetLayoutBinding::default()
            .binding(binding)
            .descriptor_type(kind)
            .descriptor_count(1)
            .stage_flags(vk::ShaderStageFlags::COMPUTE)
    };
    let layout = |set: u32| {
        let bindings: Vec<_> = all.iter().filter(|(own, ..)| *own == set).map(binding).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: no two bindings of a set have the same number.
        let made = unsafe { gpu.device.create_descriptor_set_layout(&info, None) };
        gpu.own(made, ash::Device::destroy_descriptor_set_layout, "laying out the bindings")
    };
    (0..set_count(interface).max(loop_alarm.is_some().into())).map(layout).collect()
}

fn pipeline_layout(
    gpu: &Rc<Gpu>,
    interface: &Interface,
    sets: &[Owned<vk::DescriptorSetLayout>],
) -> Result<Owned<vk::PipelineLayout>> {
    let sets: Vec<_> = sets.iter().map(|set| set.handle).collect();
    let range = vk::PushConstantRange::default().stage_flags(vk::ShaderStageFlags::COMPUTE).size(push_size(interface));
    let ranges = Vec::from_iter(Some(range).filter(|range| range.size > 0));
    let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(&ranges);
    // SAFETY: the sets and the push constants are within the device's limits.
    let made = unsafe { gpu.device.create_pipeline_layout(&info, None) };
    gpu.own(made, ash::Device::destroy_pipeline_layout, "laying out the bindings")
}

/// Returns the size to require of the pipeline. A device whose size never varies needs none.
fn required_subgroup_size(gpu: &Gpu, wanted: Option<u32>, group: [u64; 3]) -> Result<Option<u32>> {
    let Some(size) = wanted else { return Ok(None) };
    let (sizes, usual) = (&gpu.properties.subgroup_sizes, gpu.properties.subgroup.subgroup_size);
    let can_choose = gpu.features.controls_subgroup_size()
        && sizes.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
    let (least, most) = if can_choose { (sizes.min_subgroup_size, sizes.max_subgroup_size) } else { (usual, usual) };
    if !(least..=most).contains(&size) {
        let own = if least == most { least.to_string() } else { format!("{least} to {most}") };
        return Err(Fault::unsuited(format!(
            "`subgroup_size` is {size}, and the device's subgroups have {own} work items"
        )));
    }
    if can_choose && group.iter().product::<u64>() > u64::from(sizes.max_compute_workgroup_subgroups) * u64::from(size)
    {
        return Err(Fault::unsuited(format!(
            "a group may have at most {} subgroups",
            sizes.max_compute_workgroup_subgroups
        )));
    }
    Ok(can_choose.then_some(size))
}

fn compile(
    gpu: &Rc<Gpu>,
    words: &[u32],
    interface: &Interface,
    variant: &Variant,
    needs: &Requirements,
    layout: vk::PipelineLayout,
) -> Result<Owned<vk::Pipeline>> {
    let (mut entries, mut data) = (Vec::new(), Vec::new());
    for &(constant_id, bits) in &variant.constants {
        let scalar = interface.constants.iter().find(|own| own.id == constant_id).and_then(|own| own.scalar);
        let size = scalar.map_or(size_of::<vk::Bool32>(), Scalar::size);
        entries.push(vk::SpecializationMapEntry { constant_id, offset: data.len() as u32, size });
        data.extend(bits.to_le_bytes());
    }
    let constants = vk::SpecializationInfo::default().map_entries(&entries).data(&data);
    let name = CString::new(&*interface.entry_point).unwrap_or_default();
    let mut stage = vk::PipelineShaderStageCreateInfo::default()
        .stage(vk::ShaderStageFlags::COMPUTE)
        .name(&name)
        .specialization_info(&constants);
    let size = required_subgroup_size(gpu, variant.subgroup_size, needs.group)?;
    let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
    if let Some(size) = size {
        required.required_subgroup_size = size;
        stage = stage.push_next(&mut required);
    }
    // Cooperative matrices need full subgroups, and a shader that counts on their size expects them.
    let is_whole = needs.group[0].is_multiple_of(size.unwrap_or(gpu.properties.subgroup.subgroup_size).into());
    if (size.is_some() || !needs.matrices.is_empty()) && is_whole && gpu.features.has_full_subgroups() {
        stage.flags = vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
    }
    // SAFETY: the device has all that the module declares. A module that is not valid may crash the driver, and so
    // only this worker.
    unsafe {
        let shader = gpu.device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(words), None);
        let shader = gpu.own(shader, ash::Device::destroy_shader_module, "loading the shader")?;
        validation::take_error()?;
        let info = vk::ComputePipelineCreateInfo::default().stage(stage.module(shader.handle)).layout(layout);
        match gpu.device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None) {
            Ok(pipelines) => gpu.own(Ok(pipelines[0]), ash::Device::destroy_pipeline, "compiling the shader"),
            Err((_, error)) => Err(does_not_compile(&format!("the driver refuses the shader with VK_{error:?}"))),
        }
    }
}

//! The table of languages. Code elsewhere asks it what a language can do, and never which language it is.

use super::{Build, source};
use crate::c_source::{Dialect, shaders};
use crate::device::Api;
use crate::tensor::{Element, Scalar};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::Path;
use strum::{Display, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Display, VariantArray)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Language {
    /// OpenCL C's scalar part, with macros such as KERNEL. Runs on every target.
    Portable,
    /// OpenCL C.
    OpenCl,
    /// CUDA C++, or PTX.
    Cuda,
    /// An ordinary C function, called once on the host.
    C,
    /// An ordinary C++ function, called once on the host.
    Cpp,
    /// An exported ISPC function, called once on the host.
    Ispc,
    /// A Python function of PyTorch tensors, or a Triton kernel. Runs on the host and on CUDA.
    Python,
    /// A compute shader in GLSL. Runs on Vulkan.
    Glsl,
    /// A compute shader in WGSL. Runs on Vulkan.
    Wgsl,
    /// A compute shader that is compiled to SPIR-V. Runs on Vulkan.
    Spirv,
}

/// One row of the table.
pub struct Traits {
    /// The first extension is the usual one.
    pub extensions: &'static [&'static str],
    /// Files with these extensions are already compiled, and reach the driver byte for byte.
    pub binary_extensions: &'static [&'static str],
    pub apis: &'static [Api],
    pub calling: Calling,
    /// A language outside the C family has no dialect. Of those, `init` and `mutate` read only Python.
    pub dialect: Option<Dialect>,
    /// Makes the text that a compiler gets.
    pub assemble: fn(&Build) -> String,
    /// Spells a type for a macro or a template's argument.
    pub type_name: fn(&Element) -> String,
    /// Tells whether a build may have variables that outlast a launch.
    pub may_keep_state: fn(&Build) -> bool,
    pub features: &'static [Feature],
}

/// How a language's kernels are launched.
#[derive(Clone, Copy, PartialEq)]
pub enum Calling {
    /// A launch is one call of an ordinary function.
    Once,
    /// A launch is a grid of work items, and the backend may choose the size of a group.
    Grid,
    /// A launch is a grid of work items, and must give the size of a group.
    GridOfGroups,
    /// A launch is one call of a function, or else a grid of groups whose size is the kernel's own affair.
    OnceOrGroups,
    /// A launch counts work items or groups, and the kernel knows the size of a group.
    GridOfOwnGroups,
}

/// Something that only some languages have.
#[derive(Clone, Copy, PartialEq)]
pub enum Feature {
    /// An argument may be `local(bytes)`.
    LocalArguments,
    /// A launch may have `shared`.
    SharedBytes,
    /// A launch may have `cooperative` and `cluster`.
    LaunchAttributes,
    /// A launch with no size calls a host function, which may be given `stream`.
    HostLaunchers,
    /// An argument may be `tensor_map(…)`.
    TensorMaps,
    /// Pointers may be passed within a list or a struct.
    StoredPointers,
    /// An array may have a `symbol`.
    Symbols,
    /// `[[connect]]` can be fused into it.
    Transformations,
    /// Its code calls AddressSanitizer, and stays on one stack.
    AddressSanitizer,
    /// A program lists its own kernels, so its build need not name them.
    Reflection,
    /// It can reach a GPU's matrix units.
    MatrixUnits,
    /// On the host, its options go to the C compiler.
    CompilerOptions,
    /// An argument may go by name, as in `BLOCK = 128`.
    NamedArguments,
    /// A scalar need not state its type, since the kernel has one for it.
    UntypedScalars,
    /// A call may be `y = f(x)`.
    ReturnValues,
    /// It is not built, and runs in the Python interpreter.
    Interpreted,
    /// Its arguments go to bindings, and a launch may have `subgroup_size` and `indirect`.
    Shader,
}

const PORTABLE: Traits = Traits {
    extensions: &["kernel"],
    binary_extensions: &[],
    apis: &[Api::Host, Api::OpenCl, Api::Cuda],
    calling: Calling::Grid,
    dialect: Some(Dialect { kernel_marks: &["KERNEL"], ..Dialect::C }),
    assemble: source::with_c_macros,
    type_name: |element| type_name(element, Scalar::c_name, "{}2"),
    // The language has no variables, but the host's compiler and CUDA's accept a `static` one.
    may_keep_state: |build| is_opencl_2(build) || build.texts().any(|text| text.contains("static")),
    features: &[Feature::Transformations, Feature::CompilerOptions],
};

const OPENCL: Traits = Traits {
    extensions: &["cl", "opencl"],
    binary_extensions: &[],
    apis: &[Api::OpenCl],
    calling: Calling::Grid,
    dialect: Some(Dialect {
        qualifiers: &["kernel", "global", "local", "constant", "private", "read_only", "write_only"],
        kernel_marks: &["__kernel", "kernel"],
        predefined: &["__OPENCL_VERSION__=120", "__OPENCL_C_VERSION__=120", "cl_khr_fp64", "cl_khr_fp16"],
        pads_vectors: true,
        ..Dialect::C
    }),
    assemble: source::with_c_macros,
    type_name: |element| type_name(element, opencl_scalar, "{}2"),
    may_keep_state: is_opencl_2,
    features: &[Feature::LocalArguments, Feature::Reflection, Feature::MatrixUnits],
};

const CUDA: Traits = Traits {
    extensions: &["cu", "cuh"],
    binary_extensions: &["ptx"],
    apis: &[Api::Cuda],
    calling: Calling::GridOfGroups,
    dialect: Some(Dialect {
        kernel_marks: &["__global__"],
        device_marks: &["__global__", "__device__"],
        predefined: &["__CUDACC__", "__CUDA_ARCH__=900"],
        ..Dialect::CPP
    }),
    assemble: source::with_c_macros,
    type_name: |element| type_name(element, cuda_scalar, "{}2"),
    may_keep_state: |_| true,
    features: &[
        Feature::SharedBytes,
        Feature::LaunchAttributes,
        Feature::HostLaunchers,
        Feature::TensorMaps,
        Feature::StoredPointers,
        Feature::Symbols,
        Feature::MatrixUnits,
    ],
};

const C: Traits = Traits {
    extensions: &["c"],
    binary_extensions: &[],
    apis: &[Api::Host],
    calling: Calling::Once,
    dialect: Some(Dialect::C),
    assemble: source::with_c_macros,
    type_name: |element| type_name(element, c_scalar, "{} _Complex"),
    may_keep_state: |_| true,
    features: &[Feature::AddressSanitizer, Feature::CompilerOptions, Feature::StoredPointers],
};

const CPP: Traits = Traits {
    extensions: &["cpp", "cc", "cxx"],
    dialect: Some(Dialect::CPP),
    type_name: |element| type_name(element, cpp_scalar, "std::complex<{}>"),
    ..C
};

const ISPC: Traits = Traits {
    extensions: &["ispc"],
    dialect: Some(Dialect {
        qualifiers: &["export", "task", "uniform", "varying"],
        kernel_marks: &["export"],
        ..Dialect::C
    }),
    type_name: |element| type_name(element, ispc_scalar, "{}2"),
    features: &[Feature::StoredPointers],
    ..C
};

const PYTHON: Traits = Traits {
    extensions: &["py"],
    binary_extensions: &[],
    apis: &[Api::Host, Api::Cuda],
    calling: Calling::OnceOrGroups,
    dialect: None,
    assemble: |build| Vec::from_iter(build.texts()).join("\n"),
    type_name: Element::to_string,
    may_keep_state: |_| true,
    features: &[
        Feature::Interpreted,
        Feature::StoredPointers,
        Feature::MatrixUnits,
        Feature::NamedArguments,
        Feature::UntypedScalars,
        Feature::ReturnValues,
    ],
};

const GLSL: Traits = Traits {
    extensions: &["comp", "glsl"],
    binary_extensions: &[],
    apis: &[Api::Vulkan],
    calling: Calling::GridOfOwnGroups,
    dialect: Some(Dialect {
        qualifiers: &["shared", "in", "out", "inout", "precise", "highp", "mediump", "lowp"],
        has_strict_conditions: true,
        as_c: shaders::glsl_as_c,
        ..Dialect::CPP
    }),
    assemble: source::with_version_first,
    type_name: glsl_type,
    may_keep_state: |_| false,
    features: &[
        Feature::Shader,
        Feature::Reflection,
        Feature::MatrixUnits,
        Feature::NamedArguments,
        Feature::UntypedScalars,
    ],
};

const WGSL: Traits = Traits {
    extensions: &["wgsl"],
    dialect: Some(Dialect { has_strict_conditions: true, as_c: shaders::wgsl_as_c, ..Dialect::CPP }),
    assemble: source::with_c_macros,
    type_name: |element| match element {
        Element::Complex(part) => format!("vec2<{part}>"),
        _ => element.to_string(),
    },
    ..GLSL
};

const SPIRV: Traits =
    Traits { extensions: &["spv"], binary_extensions: &["spv"], dialect: None, assemble: |_| String::new(), ..GLSL };

impl Language {
    /// A `source` is in this language unless its spec names another.
    pub const INLINE: Self = Self::Portable;

    pub fn traits(self) -> &'static Traits {
        match self {
            Self::Portable => &PORTABLE,
            Self::OpenCl => &OPENCL,
            Self::Cuda => &CUDA,
            Self::C => &C,
            Self::Cpp => &CPP,
            Self::Ispc => &ISPC,
            Self::Python => &PYTHON,
            Self::Glsl => &GLSL,
            Self::Wgsl => &WGSL,
            Self::Spirv => &SPIRV,
        }
    }

    pub fn of_file(path: &Path) -> Option<Self> {
        let is_own =
            |traits: &Traits| has_extension(path, traits.extensions) || has_extension(path, traits.binary_extensions);
        Self::VARIANTS.iter().copied().find(|language| is_own(language.traits()))
    }

    pub fn is_binary_file(path: &Path) -> bool {
        Self::VARIANTS.iter().any(|language| has_extension(path, language.traits().binary_extensions))
    }

    /// Lists the usual extension of each language that `init` reads, as `.c, .cpp or .ispc`.
    pub fn usual_extensions() -> String {
        let readable = Self::VARIANTS
            .iter()
            .map(|language| language.traits())
            .filter(|traits| traits.dialect.is_some() || traits.features.contains(&Feature::Interpreted));
        let mut extensions: Vec<_> = readable.map(|traits| format!(".{}", traits.extensions[0])).collect();
        let last = extensions.pop().unwrap_or_default();
        format!("{} or {last}", extensions.join(", "))
    }

    pub fn runs_on(self, api: Api) -> bool {
        self.traits().apis.contains(&api)
    }

    pub fn has(self, feature: Feature) -> bool {
        self.traits().features.contains(&feature)
    }

    /// Says why a source in this language cannot use a feature, unless it can.
    pub fn lacks(self, feature: Feature) -> Option<String> {
        if self.has(feature) {
            return None;
        }
        let others = || Self::VARIANTS.iter().filter(|other| other.has(feature));
        let quoted = others().map(|other| format!("`{other}`")).collect::<Vec<_>>().join(" and ");
        Some(match feature {
            Feature::LocalArguments => {
                format!(
                    "`local(bytes)` is for {quoted} sources; declare the array in the kernel, or use `shared` in CUDA"
                )
            }
            Feature::SharedBytes => format!("`shared` is for {quoted} sources; in OpenCL, pass `local(bytes)`"),
            Feature::LaunchAttributes => format!("`cooperative` and `cluster` are for {quoted} sources"),
            Feature::HostLaunchers => format!("`stream` is for the host functions of {quoted} sources"),
            Feature::TensorMaps => format!("`tensor_map` is for {quoted} sources"),
            Feature::StoredPointers => {
                format!("a `{self}` kernel takes no pointers within a list or a struct; pass each array by itself")
            }
            Feature::Symbols => format!("`symbol` is for {quoted} sources; elsewhere, pass the array as an argument"),
            Feature::Transformations => format!("a transformation fuses into {quoted} sources"),
            Feature::AddressSanitizer => {
                let others = others().map(Self::to_string).collect::<Vec<_>>().join(" and ");
                format!("its language is {self}, and AddressSanitizer checks only {others}")
            }
            Feature::Shader => format!("that key is for shaders, and this source is `{self}`"),
            Feature::Interpreted => format!("a `{self}` source is compiled"),
            Feature::NamedArguments => format!("the arguments of a `{self}` kernel go by position, not by name"),
            Feature::ReturnValues => format!("a `{self}` kernel returns no arrays; pass them as arguments"),
            Feature::Reflection | Feature::MatrixUnits | Feature::CompilerOptions | Feature::UntypedScalars => {
                format!("that is for {quoted} sources")
            }
        })
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

/// OpenCL C has program variables from version 2.
fn is_opencl_2(build: &Build) -> bool {
    build.options.iter().any(|option| option.contains("-cl-std=") && !option.contains("=CL1"))
}

/// In `complex`, `{}` stands for the type of the parts.
fn type_name(element: &Element, scalar_name: fn(Scalar) -> &'static str, complex: &str) -> String {
    match element {
        Element::Struct(record) => record.name.clone(),
        Element::Real(scalar) => scalar_name(*scalar).into(),
        Element::Complex(part) => complex.replace("{}", part.c_name()),
    }
}

fn c_scalar(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::F16 => "_Float16",
        Scalar::I8 => "signed char",
        Scalar::Bool => "_Bool",
        _ if scalar.size() == 1 => "unsigned char",
        Scalar::U16 | Scalar::Bf16 => "unsigned short",
        Scalar::U32 => "unsigned int",
        Scalar::U64 => "unsigned long",
        _ => scalar.c_name(),
    }
}

fn cpp_scalar(scalar: Scalar) -> &'static str {
    if scalar == Scalar::Bool { "bool" } else { c_scalar(scalar) }
}

fn opencl_scalar(scalar: Scalar) -> &'static str {
    if scalar == Scalar::Bf16 { Scalar::U16.c_name() } else { scalar.c_name() }
}

fn cuda_scalar(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::F16 => "__half",
        Scalar::Bf16 => "__nv_bfloat16",
        Scalar::F8e4m3 => "__nv_fp8_e4m3",
        Scalar::F8e5m2 => "__nv_fp8_e5m2",
        Scalar::F8e8m0 => "__nv_fp8_e8m0",
        _ => cpp_scalar(scalar),
    }
}

/// Types that GLSL has no name for without a rare extension are held in an integer of their size.
fn glsl_type(element: &Element) -> String {
    match element {
        Element::Struct(record) => record.name.clone(),
        Element::Complex(Scalar::F64) => "dvec2".into(),
        Element::Complex(_) => "vec2".into(),
        Element::Real(scalar @ (Scalar::I32 | Scalar::U32 | Scalar::F32 | Scalar::F64)) => scalar.c_name().into(),
        Element::Real(Scalar::F16) => "float16_t".into(),
        Element::Real(scalar @ (Scalar::I8 | Scalar::I16 | Scalar::I64)) => format!("int{}_t", 8 * scalar.size()),
        Element::Real(scalar) => format!("uint{}_t", 8 * scalar.size()),
    }
}

fn ispc_scalar(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::I8 => "int8",
        Scalar::I16 => "int16",
        Scalar::I32 => "int32",
        Scalar::I64 => "int64",
        Scalar::Bool => "bool",
        _ if scalar.size() == 1 => "uint8",
        Scalar::U16 | Scalar::Bf16 => "uint16",
        Scalar::U32 => "uint32",
        Scalar::U64 => "uint64",
        Scalar::F16 => "float16",
        _ => scalar.c_name(),
    }
}

//! What one entry point of a shader takes from its caller.

use crate::tensor::Scalar;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interface {
    pub entry_point: String,
    /// They are in the order of set and binding. All the aliases of a binding make one resource.
    pub resources: Vec<Resource>,
    pub push_constants: Option<UniformBlock>,
    pub constants: Vec<SpecializationConstant>,
    pub group: [GroupSize; 3],
    /// Some of its floats are `RelaxedPrecision`, which is GLSL's `mediump`, so a driver may compute them in 16 bits.
    pub has_relaxed_precision: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resource {
    pub set: u32,
    pub binding: u32,
    /// A call may use any of these, and messages use the first.
    pub names: Vec<String>,
    pub kind: ResourceKind,
    pub is_used: bool,
    pub is_read: bool,
    pub is_written: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ResourceKind {
    Storage(StorageBuffer),
    Uniform(UniformBlock),
    Image(Image),
    Sampler,
    /// It holds the plural name of what the binding is.
    Unsupported(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StorageBuffer {
    /// There is one for each alias. With none, any array suits.
    pub elements: Vec<Elements>,
    /// The shader asks for the buffer's length, which the end of its binding decides.
    pub asks_length: bool,
    /// The shader compares and exchanges its words, which is how floats are added atomically without an extension.
    pub has_compare_exchange: bool,
}

/// What a storage buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Elements {
    /// There is none where its numbers are of several types.
    pub scalar: Option<Scalar>,
    /// A buffer that is an array has items of so many bytes.
    pub item_size: Option<u32>,
    pub holds_structs: bool,
}

/// The push constants are one too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UniformBlock {
    pub name: String,
    pub size: u32,
    pub members: Vec<BlockMember>,
}

/// A number, or a vector, matrix or array of numbers, at any depth within a block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockMember {
    /// The names lead from the block's own down to the member's.
    pub path: Vec<String>,
    pub scalar: Scalar,
    /// Each of its numbers starts at one of these bytes. The list is empty where the compiler dropped its block.
    pub offsets: Vec<u32>,
    pub is_used: bool,
}

/// A specialisation constant, or a WGSL override.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpecializationConstant {
    pub names: Vec<String>,
    /// A WGSL override has its position in the module as its id.
    pub id: u32,
    /// A truth value has no type here.
    pub scalar: Option<Scalar>,
    pub is_required: bool,
    /// The bits of its default, where that is a plain number of one word.
    pub default: Option<u32>,
}

/// The size of a group along one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum GroupSize {
    Fixed(u32),
    /// It is the constant that has this id.
    Constant(u32),
    /// It is worked out from constants.
    Derived,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Image {
    pub dimensions: Dimensions,
    pub is_layered: bool,
    /// The shader sees its texels as this type.
    pub scalar: Scalar,
    /// SPIR-V numbers the formats, and has 0 where the shader declares none.
    pub format: u32,
    pub is_storage: bool,
    pub has_sampler: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Dimensions {
    One,
    Two,
    Three,
    Cube,
}

impl StorageBuffer {
    /// Returns the bytes of the smallest number that the shader can reach, up to a word. An array of narrower ones is
    /// bound up to a multiple of this.
    pub fn granularity(&self) -> usize {
        self.elements.iter().map(|elements| elements.scalar.map_or(1, Scalar::size)).min().unwrap_or(1).min(4)
    }
}

impl Elements {
    pub fn struct_size(&self) -> Option<u32> {
        self.item_size.filter(|_| self.holds_structs)
    }
}

impl Resource {
    pub fn name(&self) -> &str {
        &self.names[0]
    }

    /// Says why it cannot be bound, if it must be and cannot.
    pub fn refusal(&self) -> Option<String> {
        let ResourceKind::Unsupported(kind) = &self.kind else { return None };
        self.is_used.then(|| format!("`{}` cannot be bound, since devmatrix has no {kind}", self.name()))
    }

    pub fn asks_length(&self) -> bool {
        matches!(&self.kind, ResourceKind::Storage(storage) if storage.asks_length)
    }

    /// Tells whether it may take an argument by position.
    pub fn is_positional(&self) -> bool {
        matches!(self.kind, ResourceKind::Storage(_) | ResourceKind::Image(_))
    }
}

impl BlockMember {
    /// Lists the names that it answers to, the shortest first: the ends of its path, joined by underscores.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let names = (0..self.path.len()).rev().map(|start| self.path[start..].join("_"));
        names.filter(|name| !name.starts_with(|letter: char| letter.is_ascii_digit()))
    }

    pub fn name(&self) -> String {
        self.names().next().unwrap_or_default()
    }
}

impl Interface {
    /// Lists the uniform blocks, each with its position among the resources, and then the push constants.
    pub fn blocks(&self) -> impl Iterator<Item = (Option<usize>, &UniformBlock)> {
        let uniforms = self.resources.iter().enumerate().filter_map(|(at, resource)| match &resource.kind {
            ResourceKind::Uniform(block) => Some((Some(at), block)),
            _ => None,
        });
        uniforms.chain(self.push_constants.iter().map(|block| (None, block)))
    }
}

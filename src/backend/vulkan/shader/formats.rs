//! How an array is seen as an image, and how an image is sampled.

use super::interface::{Dimensions, Image};
use crate::expr::suggestion;
use crate::tensor::{Element, Scalar};
use ash::vk::{self, Format as F};
use rspirv::spirv::ImageFormat as Declared;
use std::str::FromStr;

const CHANNELS: [usize; 3] = [1, 2, 4];

/// The formats that hold one type and show the shader another, with one, two and four channels.
struct FormatFamily {
    stored: Scalar,
    seen: Scalar,
    formats: [F; 3],
    declared: [Declared; 3],
}

macro_rules! family {
    ($stored:ident as $seen:ident, [$($format:ident),*], [$($declared:ident),*]) => {
        FormatFamily {
            stored: Scalar::$stored,
            seen: Scalar::$seen,
            formats: [$(F::$format),*],
            declared: [$(Declared::$declared),*],
        }
    };
}

const FAMILIES: [FormatFamily; 12] = [
    family!(F32 as F32, [R32_SFLOAT, R32G32_SFLOAT, R32G32B32A32_SFLOAT], [R32f, Rg32f, Rgba32f]),
    family!(F16 as F32, [R16_SFLOAT, R16G16_SFLOAT, R16G16B16A16_SFLOAT], [R16f, Rg16f, Rgba16f]),
    family!(U8 as F32, [R8_UNORM, R8G8_UNORM, R8G8B8A8_UNORM], [R8, Rg8, Rgba8]),
    family!(I8 as F32, [R8_SNORM, R8G8_SNORM, R8G8B8A8_SNORM], [R8Snorm, Rg8Snorm, Rgba8Snorm]),
    family!(U16 as F32, [R16_UNORM, R16G16_UNORM, R16G16B16A16_UNORM], [R16, Rg16, Rgba16]),
    family!(I16 as F32, [R16_SNORM, R16G16_SNORM, R16G16B16A16_SNORM], [R16Snorm, Rg16Snorm, Rgba16Snorm]),
    family!(U8 as U32, [R8_UINT, R8G8_UINT, R8G8B8A8_UINT], [R8ui, Rg8ui, Rgba8ui]),
    family!(U16 as U32, [R16_UINT, R16G16_UINT, R16G16B16A16_UINT], [R16ui, Rg16ui, Rgba16ui]),
    family!(U32 as U32, [R32_UINT, R32G32_UINT, R32G32B32A32_UINT], [R32ui, Rg32ui, Rgba32ui]),
    family!(I8 as I32, [R8_SINT, R8G8_SINT, R8G8B8A8_SINT], [R8i, Rg8i, Rgba8i]),
    family!(I16 as I32, [R16_SINT, R16G16_SINT, R16G16B16A16_SINT], [R16i, Rg16i, Rgba16i]),
    family!(I32 as I32, [R32_SINT, R32G32_SINT, R32G32B32A32_SINT], [R32i, Rg32i, Rgba32i]),
];

/// These formats pack a whole texel into one `u32`.
const PACKED: [(Declared, F); 3] = [
    (Declared::R11fG11fB10f, F::B10G11R11_UFLOAT_PACK32),
    (Declared::Rgb10A2, F::A2B10G10R10_UNORM_PACK32),
    (Declared::Rgb10a2ui, F::A2B10G10R10_UINT_PACK32),
];

/// An array as an image.
#[derive(Clone, Copy)]
pub struct Texels {
    pub format: F,
    pub extent: vk::Extent3D,
    /// A cube has six for each of its own layers.
    pub layers: u32,
}

impl Image {
    /// Names the axes of its array, less the channels.
    pub fn axes(&self) -> Vec<&'static str> {
        let own: &[_] = match self.dimensions {
            Dimensions::One => &["width"],
            Dimensions::Two => &["height", "width"],
            Dimensions::Three => &["depth", "height", "width"],
            Dimensions::Cube => &["faces", "height", "width"],
        };
        if self.is_layered { [&["layers"], own].concat() } else { own.into() }
    }

    /// Returns the type and the channels of the format that the shader declares, with that format.
    pub fn declared(&self) -> Option<(Scalar, usize, F)> {
        let in_family = |family: &FormatFamily| {
            let at = family.declared.iter().position(|own| *own as u32 == self.format)?;
            Some((family.stored, CHANNELS[at], family.formats[at]))
        };
        let packed = PACKED.iter().find(|(own, _)| *own as u32 == self.format);
        packed.map(|&(_, format)| (Scalar::U32, 1, format)).or_else(|| FAMILIES.iter().find_map(in_family))
    }

    fn format_for(&self, stored: Scalar, channels: usize) -> Result<F, String> {
        if let Some((own, own_channels, format)) = self.declared() {
            let refusal = || format!("its format, {format:?}, has {own_channels} of {own}, not {channels} of {stored}");
            return if (own, own_channels) == (stored, channels) { Ok(format) } else { Err(refusal()) };
        }
        let at = CHANNELS.iter().position(|&own| own == channels);
        let at = at.ok_or_else(|| format!("a texel has 1, 2 or 4 channels, not {channels}"))?;
        let seen = if self.scalar.is_float() { Scalar::F32 } else { self.scalar };
        let family = FAMILIES.iter().find(|family| (family.stored, family.seen) == (stored, seen));
        family.map(|family| family.formats[at]).ok_or_else(|| format!("no format shows {stored} to a shader as {seen}"))
    }
}

impl Texels {
    /// The array's last axis is the channels, which one channel may do without.
    pub fn of(image: &Image, element: &Element, shape: &[usize], is_srgb: bool) -> Result<Self, String> {
        let (axes, &Element::Real(stored)) = (image.axes(), element) else {
            return Err(format!("an image cannot hold {element}"));
        };
        let (sizes, channels) = match shape.split_at_checked(axes.len()) {
            Some((sizes, [])) => (sizes, 1),
            Some((sizes, [channels])) => (sizes, *channels),
            _ => return Err(format!("its array's shape must be [{}, channels], not {shape:?}", axes.join(", "))),
        };
        let size = |name: &str| {
            let size = axes.iter().position(|axis| *axis == name).map_or(1, |at| sizes[at]);
            u32::try_from(size).unwrap_or(u32::MAX)
        };
        let extent = vk::Extent3D { width: size("width"), height: size("height"), depth: size("depth") };
        if sizes.contains(&0) {
            return Err("an image cannot be empty".into());
        }
        if image.dimensions == Dimensions::Cube && (size("faces") != 6 || extent.width != extent.height) {
            return Err(format!("a cube has six square faces, and its array's shape is {shape:?}"));
        }
        let format = match (image.format_for(stored, channels)?, is_srgb) {
            (format, false) => format,
            (F::R8G8B8A8_UNORM, true) => F::R8G8B8A8_SRGB,
            (format, true) => return Err(format!("`srgb` is for four channels of u8, and its format is {format:?}")),
        };
        Ok(Self { format, extent, layers: size("layers").saturating_mul(size("faces")) })
    }
}

/// The default takes the nearest texel, and clamps to the edge.
#[derive(Clone, Copy, PartialEq)]
pub struct TextureSampler {
    pub filter: vk::Filter,
    pub address: vk::SamplerAddressMode,
    /// The image's colours are decoded from sRGB as they are read.
    pub is_srgb: bool,
}

impl Default for TextureSampler {
    fn default() -> Self {
        Self { filter: vk::Filter::NEAREST, address: vk::SamplerAddressMode::CLAMP_TO_EDGE, is_srgb: false }
    }
}

impl FromStr for TextureSampler {
    type Err = String;

    fn from_str(words: &str) -> Result<Self, String> {
        let mut sampler = Self::default();
        for word in words.split_whitespace() {
            match word {
                "nearest" => sampler.filter = vk::Filter::NEAREST,
                "linear" => sampler.filter = vk::Filter::LINEAR,
                "clamp" => sampler.address = vk::SamplerAddressMode::CLAMP_TO_EDGE,
                "repeat" => sampler.address = vk::SamplerAddressMode::REPEAT,
                "mirror" => sampler.address = vk::SamplerAddressMode::MIRRORED_REPEAT,
                "border" => sampler.address = vk::SamplerAddressMode::CLAMP_TO_BORDER,
                "srgb" => sampler.is_srgb = true,
                _ => {
                    let known = ["nearest", "linear", "clamp", "repeat", "mirror", "border", "srgb"];
                    return Err(format!("a sampler cannot be `{word}`{}", suggestion(word, known)));
                }
            }
        }
        Ok(sampler)
    }
}

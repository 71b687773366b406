//! NumPy's `.npy` files.

use super::{Element, Leaf, Positions, Scalar, Tensor, unravel};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use strum::VariantArray;

pub fn read(path: &Path) -> Result<Tensor, String> {
    read_file(path).map_err(|error| format!("cannot read {} as a .npy file: {error}", path.display()))
}

fn read_file(path: &Path) -> io::Result<Tensor> {
    let file = File::open(path)?;
    let file_size = file.metadata()?.len();
    let mut reader = BufReader::new(file);
    let header = NpyHeader::from_reader(&mut reader)?;
    let unsupported = || io::Error::other(format!("its type, {}, is not a number", header.dtype().descr()));
    let DType::Plain(kind) = header.dtype() else { return Err(unsupported()) };
    let element = element_of(kind.type_char(), kind.size_field() as usize).ok_or_else(unsupported)?;
    let size = header.shape().iter().try_fold(element.size() as u64, |size, &length| size.checked_mul(length));
    if size.is_none_or(|size| size > file_size) {
        return Err(io::Error::other("it is cut off"));
    }
    let mut tensor = Tensor::unfilled(element, header.shape().iter().map(|&length| length as usize).collect())?;
    reader.read_exact(&mut tensor.bytes)?;
    if kind.endianness() == Endianness::Big {
        let part = tensor.element.leaves()[0].scalar.size();
        tensor.bytes.chunks_mut(part).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran { row_major(&tensor) } else { Ok(tensor) }
}

fn element_of(kind: TypeChar, size: usize) -> Option<Element> {
    let real = |letter, size| {
        Scalar::VARIANTS.iter().copied().find(|&scalar| type_letter(scalar) == letter && scalar.size() == size)
    };
    match kind {
        TypeChar::Bool => Some(Element::Real(Scalar::U8)),
        TypeChar::Int => real('i', size).map(Element::Real),
        TypeChar::Uint => real('u', size).map(Element::Real),
        TypeChar::Float => real('f', size).map(Element::Real),
        TypeChar::Complex => real('f', size / 2).map(Element::Complex),
        _ => None,
    }
}

fn type_letter(scalar: Scalar) -> char {
    match (scalar.is_float(), scalar.is_signed()) {
        (true, _) => 'f',
        (false, true) => 'i',
        (false, false) => 'u',
    }
}

fn row_major(columns: &Tensor) -> io::Result<Tensor> {
    let size = columns.element.size();
    let mut rows = Tensor::unfilled(columns.element.clone(), columns.shape.clone())?;
    for (flat, place) in rows.bytes.chunks_mut(size).enumerate() {
        let index = unravel(flat, &columns.shape);
        let from = index.iter().zip(&columns.shape).rev().fold(0, |from, (at, length)| from * length + at);
        place.copy_from_slice(&columns.bytes[from * size..][..size]);
    }
    Ok(rows)
}

/// Saves `NAME.npy` in `folder`, or `NAME.FIELD.npy` for each field of a struct. A float type that NumPy lacks
/// goes as `f32`.
pub fn write(folder: &Path, name: &str, tensor: &Tensor) -> io::Result<()> {
    if let Element::Complex(part) = tensor.element {
        let kind = format!("c{}", 2 * part.size());
        return write_file(&folder.join(format!("{name}.npy")), &kind, &tensor.shape, &tensor.bytes);
    }
    for leaf in tensor.element.leaves() {
        let path =
            folder.join(if leaf.name.is_empty() { format!("{name}.npy") } else { format!("{name}.{}.npy", leaf.name) });
        let scalar = if leaf.scalar == Scalar::Bf16 || leaf.scalar.is_minifloat() { Scalar::F32 } else { leaf.scalar };
        let kind = format!("{}{}", if scalar == Scalar::Bool { 'b' } else { type_letter(scalar) }, scalar.size());
        let shape = leaf.shape_within(&tensor.shape);
        if tensor.element == Element::Real(scalar) {
            write_file(&path, &kind, &shape, &tensor.bytes)?;
        } else {
            write_file(&path, &kind, &shape, &packed(tensor, &leaf, scalar)?.bytes)?;
        }
    }
    Ok(())
}

/// One leaf's numbers, side by side, as `scalar`.
fn packed(tensor: &Tensor, leaf: &Leaf, scalar: Scalar) -> io::Result<Tensor> {
    let mut packed = Tensor::unfilled(Element::Real(scalar), leaf.shape_within(&tensor.shape))?;
    let (plain, all) = (&packed.element.leaves()[0], Positions::Run { first: 0, len: packed.shape.iter().product() });
    if scalar.is_float() {
        plain.write_floats(&mut packed.bytes, 0, &leaf.read_floats(&tensor.bytes, all));
    } else {
        plain.write_ints(&mut packed.bytes, 0, &leaf.read_ints(&tensor.bytes, all));
    }
    Ok(packed)
}

/// Version 1.0 of the format. npyz writes only typed items, one at a time.
fn write_file(path: &Path, kind: &str, shape: &[usize], bytes: &[u8]) -> io::Result<()> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let lengths: String = shape.iter().map(|length| format!("{length},")).collect();
    let header = format!("{{'descr': '<{kind}', 'fortran_order': False, 'shape': ({lengths}), }}");
    let width = (MAGIC.len() + 2 + header.len() + 1).next_multiple_of(64) - MAGIC.len() - 2;
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(MAGIC)?;
    file.write_all(&(width as u16).to_le_bytes())?;
    writeln!(file, "{header:0$}", width - 1)?;
    file.write_all(bytes)?;
    file.flush()
}

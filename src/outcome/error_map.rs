//! Pictures of where in a matrix the wrong elements lie.

use serde::{Deserialize, Serialize};

/// A picture has at most this many cells along each side.
const SIDE: usize = 64;

/// Counts elements by their place along an array's last two axes. Any earlier axes are laid over each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Histogram {
    size: [usize; 2],
    /// So many matrices are laid over each other.
    layers: usize,
    whole: Cells,
    /// Where a cell of `whole` holds several elements, this has the first rows and columns, an element to a cell.
    corner: Option<Cells>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Cells {
    /// A cell has this many rows and columns. They are powers of two, so that cells line up with a kernel's tiles.
    cell: [usize; 2],
    counts: Vec<u32>,
}

/// What a results file keeps of a histogram.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ErrorMap {
    pub array: String,
    pub size: [usize; 2],
    pub layers: usize,
    /// Only some of the wrong elements were listed.
    pub partial: bool,
    pub pictures: Vec<Picture>,
}

/// A picture starts at row 0 and column 0.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Picture {
    pub cell: [usize; 2],
    /// Each cell is a digit: the share of its elements that are wrong, in ninths and rounded up. Zeros at the end of a
    /// row are left off.
    pub rows: Vec<String>,
}

impl Histogram {
    /// An array that is not a matrix, nor a stack of them, has none.
    pub fn of(shape: &[usize]) -> Option<Self> {
        let (outer, &size) = shape.split_last_chunk::<2>().filter(|(_, size)| size.iter().all(|&length| length > 1))?;
        let cells = |cell| Cells { cell, counts: vec![0; SIDE * SIDE] };
        let whole = cells(size.map(|length| length.div_ceil(SIDE).next_power_of_two()));
        let corner = (whole.cell != [1, 1]).then(|| cells([1, 1]));
        Some(Self { size, layers: outer.iter().product(), whole, corner })
    }

    pub fn add(&mut self, flat: usize) {
        let [rows, columns] = self.size;
        let (row, column) = (flat / columns % rows, flat % columns);
        for Cells { cell, counts } in std::iter::once(&mut self.whole).chain(&mut self.corner) {
            let (down, across) = (row >> cell[0].ilog2(), column >> cell[1].ilog2());
            if down < SIDE && across < SIDE {
                counts[down * SIDE + across] = counts[down * SIDE + across].saturating_add(1);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let own = std::iter::once(&mut self.whole).chain(&mut self.corner);
        for (own, other) in own.zip(other.all_cells()) {
            own.counts.iter_mut().zip(&other.counts).for_each(|(count, more)| *count = count.saturating_add(*more));
        }
    }

    fn all_cells(&self) -> impl Iterator<Item = &Cells> {
        std::iter::once(&self.whole).chain(&self.corner)
    }

    pub fn map(&self, array: &str, partial: bool) -> ErrorMap {
        let marked = self.all_cells().filter(|cells| cells.counts.iter().any(|&count| count > 0));
        let pictures = marked.map(|cells| self.picture(cells)).collect();
        ErrorMap { array: array.into(), size: self.size, layers: self.layers, partial, pictures }
    }

    fn picture(&self, Cells { cell, counts }: &Cells) -> Picture {
        // The last cell along an axis may reach past the matrix.
        let length = |axis: usize, at: usize| cell[axis].min(self.size[axis].saturating_sub(at * cell[axis]));
        let row = |(down, counts): (usize, &[u32])| {
            let digit = |(across, &count): (usize, &u32)| {
                let elements = length(0, down) * length(1, across) * self.layers;
                char::from(b'0' + (9 * count as usize).div_ceil(elements.max(1)).min(9) as u8)
            };
            counts.iter().enumerate().map(digit).collect::<String>().trim_end_matches('0').to_owned()
        };
        Picture {
            cell: *cell,
            rows: counts.chunks(SIDE).take(self.size[0].div_ceil(cell[0])).enumerate().map(row).collect(),
        }
    }
}

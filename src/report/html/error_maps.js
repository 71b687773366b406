// Draws where in a matrix the wrong elements lie.

/** @typedef {{cell: [number, number], rows: string[]}} Picture */
/** @typedef {{array: string, size: [number, number], layers: number, partial: boolean, pictures: Picture[]}} ErrorMap */

const MOST_CELLS = 64;
const PICTURE_PIXELS = 320;
const LARGEST_CELL_PIXELS = 16;

/** @param {ErrorMap} map @param {Picture} picture */
function errorPicture({ array, size, layers, partial }, { cell, rows }) {
  const [down, across] = size.map((length, axis) => Math.min(MOST_CELLS, Math.ceil(length / cell[axis])));
  // Cells of one shade make one path, since a picture may have thousands.
  const marks = rows.flatMap((row, y) => [...row].map((digit, x) => ({ x, y, ninths: Number(digit) })));
  const shades = [...groups(marks.filter(({ ninths }) => ninths > 0), ({ ninths }) => ninths)];
  const path = ([ninths, own]) => {
    const d = own.map(({ x, y }) => `M${x} ${y}h1v1h-1z`).join("");
    return shape("path", { d, "fill-opacity": 0.35 + (0.65 * ninths) / 9 });
  };
  const shown = [down, across].map((count, axis) => Math.min(size[axis], count * cell[axis]));
  const isWhole = shown.every((length, axis) => length === size[axis]);
  const title = `Where ${array} is wrong${isWhole ? "" : ", close up"}`;
  const notes = [
    `Wrong elements are red, among ${isWhole ? "all" : `the first ${shown.join(" × ")} of`} ${size.join(" × ")}.`,
    cell[0] * cell[1] > 1 ? `A square is ${cell[0]} × ${cell[1]} elements, and is faint where few are wrong.` : "A square is one element.",
    layers > 1 && `The array's ${layers} matrices are laid over each other.`,
    partial && "Only some of the wrong elements were listed.",
  ];
  const pixels = Math.min(LARGEST_CELL_PIXELS, Math.floor(PICTURE_PIXELS / Math.max(down, across)));
  const frame = { viewBox: `0 0 ${across} ${down}`, width: across * pixels, role: "img", "aria-label": title };
  const legend = element("div", { class: "legend" }, notes.filter(Boolean).join(" "));
  return element("figure", { class: "error-map" }, element("figcaption", {}, title), shape("svg", frame, shades.map(path)), legend);
}

/** @param {ErrorMap} map */
function errorPictures(map) {
  return element("div", { class: "plots" }, map.pictures.map((picture) => errorPicture(map, picture)));
}

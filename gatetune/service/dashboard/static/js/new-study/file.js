// The first step of a new study: a file, and how it was read.

import * as api from "../api.js";
import { fill, h, table } from "../dom.js";
import { plural } from "../format.js";
import { attempt, errorLine, field, select } from "../forms.js";

const DELIMITERS = { "\t": "tabs", " ": "blanks", ",": "commas", ";": "semicolons" };

/** `onRead` is given {train, reading, preview, name} for a file that can be read, and else null. */
export function fileStep(signal, onRead) {
  const input = h("input", { type: "file", onchange: () => take(input.files[0]) });
  const progress = h("progress", { hidden: true, "aria-label": "Upload" });
  const shown = h("div");
  const auto = { placeholder: "automatic", size: 10 };
  const controls = {
    format: h("input", auto),
    encoding: h("input", auto),
    delimiter: h("input", auto),
    sheet: h("input", auto),
    header: select([
      ["", "automatic"],
      ["true", "names the columns"],
      ["false", "is data"],
    ]),
  };
  const labels = {
    format: "Format",
    encoding: "Encoding",
    delimiter: "Delimiter",
    sheet: "Sheet",
    header: "First row",
  };
  const options = h(
    "details",
    { hidden: true, onchange: () => attempt(element, read) },
    h("summary", "Read it another way"),
    h(
      "div.fields",
      Object.entries(controls).map(([key, control]) => field(`data.${key}`, labels[key], control)),
    ),
  );
  const formats =
    "CSV, TSV, Excel, JSON Lines, Parquet, CoNLL, plain text, or series as .ts or .npz";
  const zone = h(
    "div.dropzone",
    field("file data.train", "Drop a file here, or choose one", input, formats),
    progress,
  );
  const element = h(
    "section.card",
    h("h2", "1. The training file"),
    zone,
    shown,
    options,
    errorLine(),
  );
  let dataset = null;
  let latest = null; // a slow answer must not replace that of a later choice

  function take(file) {
    if (!file) return;
    const mine = (latest = {});
    for (const control of Object.values(controls)) control.value = "";
    attempt(element, async () => {
      onRead(null);
      fill(shown);
      options.hidden = true;
      progress.hidden = false;
      const stored = await api
        .upload(file, (share) => (progress.value = share))
        .finally(() => (progress.hidden = true));
      if (mine !== latest) return;
      dataset = stored;
      options.hidden = false;
      await read();
    });
  }

  async function read() {
    const mine = (latest = {});
    const given = Object.entries(controls).filter(([, control]) => control.value);
    const reading = Object.fromEntries(
      given.map(([key, { value }]) => [key, key === "header" ? value === "true" : value]),
    );
    onRead(null);
    fill(shown, h("p.placeholder", "Reading…"));
    const query = new URLSearchParams({ ...reading, name: dataset.name });
    const preview = await api
      .get(`datasets/${dataset.id}/preview?${query}`)
      .finally(() => mine === latest && fill(shown));
    if (mine !== latest) return;
    fill(shown, describe(dataset.name, preview));
    onRead({ train: dataset.reference, reading, preview, name: dataset.name });
  }

  // Anywhere on the page, since a browser would leave it to open a file that missed the zone.
  const onDrag = (event) => {
    if (!event.dataTransfer.types.includes("Files") || event.target.type === "file") return;
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type !== "drop") return;
    input.files = event.dataTransfer.files;
    take(input.files[0]);
  };
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal });
  return element;
}

function describe(name, preview) {
  const { format, encoding, delimiter, columns, rows, notes } = preview;
  const cut = delimiter && `separated by ${DELIMITERS[delimiter] ?? delimiter}`;
  const sizes = `${plural(preview.row_count, "row")} and ${plural(preview.column_count, "column")}`;
  const shown = columns.map((column, place) => ({
    title: [column.name, h("small", column.kind)],
    numeric: column.kind === "number",
    cell: (row) => h("span.cut", row[place]),
  }));
  return [
    h(
      "p",
      h("b", name),
      ` has ${sizes}. It was read as ${[format, encoding, cut].filter(Boolean).join(", ")}.`,
    ),
    table("First rows", shown, rows),
    h(
      "ul.notes",
      notes.map((note) => h("li", note)),
    ),
  ];
}

// The first step of a new study: a file, and how it was read.

import * as api from "../api.js";
import { fill, h, notes, table } from "../dom.js";
import { plural } from "../format.js";
import { attempt, errorLine, field, fileInput, select } from "../forms.js";

const DELIMITERS = { "\t": "tabs", " ": "blanks", ",": "commas", ";": "semicolons" };

/** `onRead` is given {train, reading, preview, name} for a file that can be read, and else null. */
export function fileStep(signal, onRead) {
  const input = fileInput(take);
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
    { hidden: true, onchange: () => begin(read) },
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
  let latest = new AbortController();

  /** Ends the step before it, whose slow answer or error must not replace those of this one. */
  function begin(step) {
    latest.abort();
    latest = new AbortController();
    const own = AbortSignal.any([signal, latest.signal]);
    onRead(null);
    fill(shown);
    attempt(element, () =>
      step(own).catch((error) => {
        if (own.aborted) return;
        fill(shown);
        throw error;
      }),
    );
  }

  function take(file) {
    for (const control of Object.values(controls)) control.value = "";
    options.hidden = true;
    begin(async (own) => {
      const progress = zone.appendChild(h("progress", { "aria-label": "Upload" }));
      const onProgress = (share) => (progress.value = share);
      const storing = api.upload(file, { signal: own, onProgress });
      dataset = await storing.finally(() => progress.remove());
      options.hidden = false;
      await read(own);
    });
  }

  async function read(own) {
    const given = Object.entries(controls).filter(([, control]) => control.value);
    const reading = Object.fromEntries(
      given.map(([key, { value }]) => [key, key === "header" ? value === "true" : value]),
    );
    fill(shown, h("p.placeholder", "Reading…"));
    const query = new URLSearchParams({ ...reading, name: dataset.name });
    const preview = await api.get(`datasets/${dataset.id}/preview?${query}`);
    own.throwIfAborted();
    fill(shown, describe(dataset.name, preview));
    onRead({ train: dataset.reference, reading, preview, name: dataset.name });
  }

  // Anywhere on the page, since a browser would leave it to open a file that missed the zone.
  const onDrag = (event) => {
    if (!event.dataTransfer.types.includes("Files") || event.target.type === "file") return;
    event.preventDefault();
    zone.classList.toggle("over", event.type === "dragover");
    if (event.type !== "drop" || !event.dataTransfer.files.length) return;
    input.files = event.dataTransfer.files;
    take(input.files[0]);
  };
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal });
  return element;
}

function describe(name, preview) {
  const { format, encoding, delimiter, columns, rows } = preview;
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
    notes(preview.notes),
  ];
}

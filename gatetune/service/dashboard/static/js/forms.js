// Fields that know which key of a request they fill, so that an error appears beside its cause.

import { h } from "./dom.js";

let made = 0;

/** `key` is the API's name for the field, such as `data.target`. */
export function field(key, label, control, hint) {
  const id = `field-${made++}`;
  const isGroup = control.role === "group";
  control.id = id;
  control.setAttribute("aria-describedby", `${id}-hint ${id}-error`);
  if (isGroup) control.setAttribute("aria-label", label);
  return h(
    "div.field",
    { "data-key": key },
    h("label", { for: !isGroup && id }, label),
    control,
    h("small", { id: `${id}-hint` }, hint),
    h("p.error", { id: `${id}-error`, role: "alert" }),
  );
}

/** `options` are values, or [value, text] pairs. */
export function select(options, attributes = {}) {
  const element = h("select", attributes);
  setOptions(element, options);
  return element;
}

export function setOptions(element, options) {
  const pairs = options.map((each) => (Array.isArray(each) ? each : [each, each]));
  element.replaceChildren(...pairs.map(([value, text]) => h("option", { value }, text)));
}

export const numberInput = (attributes = {}) => h("input", { inputmode: "decimal", ...attributes });

/** It forgets its file on a click, or choosing that one again after mending it would do nothing. */
export function fileInput(onFile) {
  const input = h("input", {
    type: "file",
    onclick: () => (input.value = ""),
    onchange: () => input.files.length && onFile(input.files[0]),
  });
  return input;
}

/** Undefined if empty. What is no number is sent as typed, for the server to refuse. */
export function numberIn(input) {
  const text = input.value.trim();
  if (!text) return undefined;
  return Number.isFinite(Number(text)) ? Number(text) : text;
}

/** A form that runs `action` once at a time. Errors with no field of their own go to its end. */
export function form(action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    if (!element.ariaBusy) attempt(element, action);
  };
  const element = h("form", { onsubmit }, children, errorLine());
  return element;
}

export const errorLine = () => h("p.error", { role: "alert" });

/** For `catch`: whatever the server refused, the cause is in the field with this key. */
export const blame = (key) => (error) => {
  throw Object.assign(error, { field: key });
};

/** Runs `action`, and shows its error inside `area`, which ends with an `errorLine`. */
export async function attempt(area, action) {
  for (const line of area.querySelectorAll(".error")) line.textContent = "";
  for (const control of area.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
  area.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    showError(area, error);
  } finally {
    area.ariaBusy = null;
  }
}

function showError(area, error) {
  const keys = (each) => each.dataset.key.split(" ");
  const owns = (each) => keys(each).some((key) => `${error.field}.`.startsWith(`${key}.`));
  const owner = [...area.querySelectorAll(".field:not([hidden])")].find(owns);
  // Beside its own field, a message need not start with the field's key.
  const text = error.message.replace(`${owner?.dataset.key}: `, "");
  (owner ?? area).querySelector(":scope > .error").textContent = text;
  if (!owner) return;
  owner.closest("details")?.setAttribute("open", "");
  const control = owner.querySelector("input, select, textarea");
  control.ariaInvalid = "true";
  control.focus();
}

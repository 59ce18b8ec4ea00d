// Draws with plotly.js, which is fetched only for a study's page. Every trace is SVG,
// since a machine may have no WebGL. The colours suit light and dark; CSS colours the text.

import { sleep } from "../api.js";
import { h } from "../dom.js";

export const COLOURS = [
  "#4479e8",
  "#e8862f",
  "#22a06b",
  "#c95fc2",
  "#20a9c4",
  "#dc5560",
  "#b39a1e",
  "#8a6fe0",
];
export const [BLUE, ORANGE] = COLOURS;
export const GREY = "#8b93a1";
export const STATE_COLOURS = {
  complete: BLUE,
  running: COLOURS[2],
  waiting: COLOURS[6],
  paused: COLOURS[7],
  pruned: GREY,
  failed: COLOURS[5],
};

const GRID = "rgba(139, 147, 161, 0.2)";
const LONGEST_LABEL = 24;
const CONFIG = { displayModeBar: false, showSendToCloud: false, showTips: false };

let loading = null;
const drawn = new Set();
const resizer = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (target.clientWidth && target.clientWidth !== target.layout.width) {
      window.Plotly.relayout(target, { width: target.clientWidth });
    }
  }
});

export function load() {
  loading ??= new Promise((onload, reject) => {
    const onerror = () => {
      loading = null;
      reject(
        Object.assign(new Error("The plots could not be loaded."), { status: 0, passes: true }),
      );
    };
    document.head.append(h("script", { src: "static/plotly.js", onload, onerror }));
  });
  return loading;
}

/** Plotly reads tags and links in any text, so all that a user wrote must pass through this. */
export function plain(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** `plain`, and short enough for an axis or a legend. */
export function label(text, longest = LONGEST_LABEL) {
  const letters = [...String(text)];
  return plain(letters.length > longest ? `${letters.slice(0, longest - 1).join("")}…` : text);
}

export function axis(title, more = {}) {
  const look = { gridcolor: GRID, zeroline: false, automargin: true, ticklabelstandoff: 4 };
  return { title: { text: label(title, 40), standoff: 8, font: { size: 12 } }, ...look, ...more };
}

/** Draws into `parent`. `events` are Plotly's, by name; `description` is for screen readers. */
export async function plot(parent, description, traces, layout, events = {}) {
  await load();
  await sleep(0); // lets the page paint, and answer, between plots
  forgetRemoved();
  if (!parent.isConnected) return;
  let element = parent.querySelector(":scope > .plot");
  if (!element) parent.replaceChildren((element = h("div.plot", { role: "img" })));
  element.ariaLabel = description;
  const look = {
    width: element.clientWidth,
    height: 300,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: getComputedStyle(element).fontFamily, size: 12 },
    paper_bgcolor: "rgba(0, 0, 0, 0)",
    plot_bgcolor: "rgba(0, 0, 0, 0)",
    legend: { orientation: "h", x: 0, y: 1, yref: "container", yanchor: "top" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#20242c", bordercolor: GREY, font: { color: "#fff" }, align: "left" },
    // On a touch screen, a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    uirevision: description, // keeps the user's zoom through live updates
  };
  // A copy, since Plotly writes the ranges that it finds into the layout.
  await window.Plotly.react(element, traces, structuredClone({ ...look, ...layout }), CONFIG);
  for (const [name, listener] of Object.entries(events)) {
    element.removeAllListeners(name);
    element.on(name, listener);
  }
  drawn.add(element);
  resizer.observe(element);
}

function forgetRemoved() {
  for (const element of drawn) {
    if (element.isConnected) continue;
    resizer.unobserve(element);
    window.Plotly.purge(element);
    drawn.delete(element);
  }
}

/** Many lines as one trace, which is far quicker to draw. A line is a list of points. */
export function joined(lines, fields) {
  const column = (read) => lines.flatMap((line) => [...line.map(read), null]);
  return Object.fromEntries(Object.entries(fields).map(([name, read]) => [name, column(read)]));
}

/** The event that opens the trial under a click. Points carry its number as `customdata`. */
export function opening(open) {
  return {
    plotly_click: ({ points: [point] }) => point.customdata != null && open(point.customdata),
  };
}

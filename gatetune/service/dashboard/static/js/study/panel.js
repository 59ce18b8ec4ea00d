// A card that draws only while it is in view, and no more often than it can afford.

import { sleep } from "../api.js";
import { fill, h } from "../dom.js";

const LEAST_REST_MS = 1000;
const LONGEST_REST_MS = 8000;
const REST_PER_WORK = 4;

export class Panel {
  body = h("div.body", h("p.placeholder", "Loading…"));
  #note = h("small");
  #controls = h("div.controls");
  #draw;
  #isStale = false;
  #isInView = false;
  #isBusy = false;
  #endRest = () => {};

  /** `draw(panel)` may be async. Its error is shown in the card. */
  constructor(title, draw, { wide = false, controls = [] } = {}) {
    this.#draw = draw;
    this.#controls.append(...controls);
    this.#controls.addEventListener("change", () => this.refresh({ now: true }));
    const header = h("header", h("h3", title), this.#controls);
    this.element = h(
      `section.card.panel${wide ? ".wide" : ""}`,
      { "aria-label": title },
      header,
      this.body,
      this.#note,
    );
    const onSight = (entries) => {
      this.#isInView = entries.at(-1).isIntersecting;
      this.#work();
    };
    new IntersectionObserver(onSight, { rootMargin: "200px" }).observe(this.element);
  }

  refresh({ now = false } = {}) {
    this.#isStale = true;
    if (now) this.#endRest();
    this.#work();
  }

  note(...parts) {
    fill(this.#note, parts.filter(Boolean).join(" "));
  }

  /** Words in place of the content. */
  say(text) {
    this.body.replaceChildren(h("p.placeholder", text));
    this.note();
  }

  async #work() {
    if (this.#isBusy) return;
    this.#isBusy = true;
    while (this.#isStale && this.#isInView && this.element.isConnected) {
      this.#isStale = false;
      const hurried = new Promise((resolve) => (this.#endRest = resolve));
      const start = performance.now();
      try {
        await this.#draw(this);
      } catch (error) {
        this.say(error.message);
        this.#isStale ||= error.passes;
        if (error.status === undefined) reportError(error);
      }
      const rest = Math.max(LEAST_REST_MS, REST_PER_WORK * (performance.now() - start));
      await Promise.race([sleep(Math.min(rest, LONGEST_REST_MS)), hurried]);
    }
    this.#isBusy = false;
  }
}

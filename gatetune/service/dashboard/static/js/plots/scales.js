// What the plots of trials share: how many to draw, and where a score, a time or a value lies.

import { count, isShare, score, setting } from "../format.js";
import { axis, label, plain } from "./plotly.js";

export const NO_SCORES = "No trial here has a score yet.";

/** At most `most` items, evenly spaced. */
export function spaced(items, most) {
  if (items.length <= most) return items;
  return Array.from(
    { length: most },
    (_, place) => items[Math.round((place * (items.length - 1)) / (most - 1))],
  );
}

/** At most `most` of the ranked trials: the best, and an even sample of the rest. */
export function thinned(ranked, most) {
  const best = Math.ceil(most / 5);
  return [...ranked.slice(0, best), ...spaced(ranked.slice(best), most - best)];
}

export function thinningNote(shown, all) {
  const share = `${count(shown.length)} of ${count(all.length)}`;
  return shown.length < all.length && `${share} trials are drawn: the best, and a sample.`;
}

export function describe(study, trial) {
  const scored = `${plain(study.objective)} ${score(study, trial.value)}`;
  return `Trial ${trial.number}, ${trial.state}<br>${scored}`;
}

/** From the best of these values to the worst, less any that would flatten the rest. */
export function usefulSpan(bestFirst) {
  const [best, usual] = [bestFirst[0], bestFirst[Math.floor(0.75 * bestFirst.length)]];
  const worst = bestFirst.findLast((value) => Math.abs(value - best) <= 2 * Math.abs(usual - best));
  return [best, worst === best ? bestFirst.at(-1) : worst];
}

/** An axis for values that are sorted the best first. */
export function valueAxis(title, bestFirst, share) {
  const span = usefulSpan(bestFirst);
  const [low, high] = [Math.min(...span), Math.max(...span)];
  const margin = 0.06 * (high - low);
  const isCut = span[1] !== bestFirst.at(-1);
  return axis(title, {
    tickformat: share ? ".1~%" : "",
    exponentformat: "e", // as in the tables; Plotly would write 2e-12 as 2p
    minexponent: 5,
    ...(isCut && { range: [low - margin, high + margin] }),
  });
}

export function scoreAxis(study, ranked) {
  return valueAxis(
    study.objective,
    ranked.map((trial) => trial.value),
    isShare(study),
  );
}

export function outlierNote(yaxis) {
  return yaxis.range && "The worst scores lie off the chart; a double click shows them.";
}

/** A key's value as a number on its axis; null if the trial has none that fits. */
export function coordinate({ key, scale, choices }, trial) {
  const value = trial.params.get(key);
  if (scale !== "choices") return typeof value === "number" ? value : null;
  return choices.includes(value) ? choices.indexOf(value) : null;
}

export function keyAxis({ key, scale, choices }) {
  const numbers = { exponentformat: "e", ...(scale === "log" && LOGARITHMIC) };
  if (scale !== "choices") return axis(key, numbers);
  const tickvals = spaced([...choices.keys()], 12);
  const ticktext = tickvals.map((place) => label(setting(choices[place]), 16));
  return axis(key, {
    tickvals,
    ticktext,
    range: [-0.6, choices.length - 0.4],
    showgrid: false,
    autotickangles: [0, -45],
    ticklabeloverflow: "allow",
  });
}

export const LOGARITHMIC = { type: "log", minorloglabels: "complete", nticks: 5 };

/** Times as the seconds, minutes or hours since the study's first trial started. */
export function clock(feed) {
  let [start, end] = [Infinity, 0];
  for (const trial of feed.trials.values()) {
    if (!trial.started) continue;
    [start, end] = [Math.min(start, trial.started), Math.max(end, lastActive(trial))];
  }
  const [unit, size] =
    end - start > 10_800 ? ["hours", 3600] : end - start > 180 ? ["minutes", 60] : ["seconds", 1];
  return {
    at: (time) => (time - start) / size,
    axis: axis(`${unit} since the start`, { rangemode: "tozero" }),
  };
}

/** When a trial last trained. One that was paused is pruned only long after that. */
export function lastActive(trial) {
  return ["complete", "failed"].includes(trial.state) ? trial.ended : trial.started + trial.seconds;
}

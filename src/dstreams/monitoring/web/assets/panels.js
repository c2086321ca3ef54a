// Workers, late records, dead letters and warnings.

import { el, meter, table } from "./dom.js";
import { clock, counted, moment, percent, whole } from "./format.js";

const nothing = (text) => el("p", "muted", text);
const alarming = (number) => el("span", number ? "bad" : "", whole(number));

export function workerTable({ workers, uptime }) {
  const rows = workers.map(([number, { tasks, seconds, failures, losses }]) => [
    String(number),
    el("span", "share", meter(0, seconds / uptime), percent(Math.min(1, seconds / uptime))),
    whole(tasks),
    alarming(failures),
    alarming(losses),
  ]);
  return table(["Worker", "Busy since the start", "Tasks", "Errors", "Lost"], rows, 2);
}

export function lateTable(watermarks) {
  if (!watermarks.length) return nothing("The job has no watermark.");
  const rows = watermarks.map(({ place, watermark, late }) => [
    place,
    watermark === null ? "none yet" : moment(1000 * watermark),
    alarming(late),
  ]);
  return table(["Operator", "Watermark", "Late"], rows, 2);
}

export function letterList({ count, letters }) {
  if (!count) return nothing("None.");
  const entries = [...letters].reverse().map(({ time, operator, error, record }) =>
    el(
      "div",
      "entry",
      el("p", "muted", `${clock(time)} · ${operator}`),
      el("p", "", error),
      el("code", "", record),
    ));
  return [el("p", "bad", `${counted(count, "record")} so far. The latest:`), ...entries];
}

export function noticeList(notices) {
  if (!notices.length) return nothing("None.");
  return [...notices].reverse().map(({ time, text }) =>
    el("p", "entry", el("span", "muted", `${clock(time)} `), text));
}

// Asks the job for news every second, and shows it.

import { batchFacts, lineageGraph, stageTable } from "./batch.js";
import { makeCharts } from "./charts.js";
import { byId, draw, setText } from "./dom.js";
import { clock, counted, duration, joined, whole } from "./format.js";
import { lateTable, letterList, noticeList, workerTable } from "./panels.js";
import { streamGraph } from "./streams.js";

const POLL_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 10000;

let job = null;
let batches = [];
// The batch that the user has picked, or null to follow the latest. Then the one that is drawn.
let chosen = null;
let onView = null;

const drawCharts = makeCharts(choose);
const wanted = () => chosen ?? batches.at(-1);

// Null if there is no such thing.
async function ask(path) {
  const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS);
  const response = await fetch(`api/${path}`, { signal });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

function showDiagnosis({ status, headline, reason, cause }, report = "") {
  byId("diagnosis").dataset.status = status;
  setText("headline", headline);
  setText("reason", report ? "" : reason);
  setText("cause", cause);
  setText("fault", report);
  document.title = joined(job?.name, status, "dstreams");
}

function showSilence() {
  // The error is worth more than the news that the process has ended since.
  if (job?.fault) return;
  const reason = "It has ended, or cannot be reached. What it last said is below.";
  showDiagnosis({ status: "silent", headline: "The job does not answer", reason, cause: "" });
}

function showJob() {
  setText("name", job.name);
  setText("facts", joined(
    job.master,
    `a batch every ${duration(job.interval)}`,
    `${counted(job.committed, "batch", "batches")} in ${duration(Math.ceil(job.uptime))}`,
  ));
  showDiagnosis(job.diagnosis, job.fault?.report);
  draw("streams", job.streams, streamGraph);
  draw("workers", { workers: job.workers, uptime: job.uptime }, workerTable);
  draw("late", job.watermarks, lateTable);
  draw("letters", { count: job.dead_letters, letters: job.latest_letters }, letterList);
  draw("notices", job.notices, noticeList);
}

async function showBatch() {
  const batch = wanted();
  drawCharts(job, batches, chosen);
  byId("follow").setAttribute("aria-pressed", !chosen);
  byId("earlier").disabled = !neighbour(-1);
  byId("later").disabled = !neighbour(1);
  if (!batch) byId("batch").hidden = true;
  if (!batch || batch === onView) return;
  const details = await ask(`batches/${batch.number}`);
  if (!details || batch !== wanted()) return;
  onView = batch;
  byId("batch").hidden = false;
  setText("batch-title", `Batch ${whole(batch.number)}, of ${clock(batch.time)}`);
  setText("batch-facts", batchFacts(batch));
  draw("lineage", details, lineageGraph);
  draw("stages", details, stageTable);
}

function neighbour(step) {
  const number = wanted()?.number;
  return step > 0
    ? batches.find((batch) => batch.number > number)
    : batches.findLast((batch) => batch.number < number);
}

function choose(batch) {
  chosen = batch ?? null;
  if (job) showBatch().catch(showSilence);
}

async function refresh() {
  let news = await ask(`job/after/${batches.at(-1)?.number ?? 0}`);
  if (job && news.id !== job.id) {
    [batches, chosen] = [[], null];
    news = await ask("job");
  }
  job = news;
  batches = [...batches, ...job.batches].slice(-job.batches_kept);
  showJob();
  await showBatch();
}

async function poll() {
  if (!document.hidden || !job) {
    await refresh().catch((error) => {
      console.warn(error);
      showSilence();
    });
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

byId("earlier").onclick = () => choose(neighbour(-1));
byId("later").onclick = () => choose(neighbour(1));
byId("follow").onclick = () => choose(chosen ? null : wanted());
poll();

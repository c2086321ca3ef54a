// The DStream graph.

import { el, titled } from "./dom.js";
import { graph } from "./graph.js";

// The end of a path says more than its start.
const withoutFolders = (text) => text.replace(/(^| )\/\S*\//, "$1…/");

export function streamGraph(streams) {
  const boxes = streams.map(({ operator, place, role, detail }) =>
    el(
      "div",
      `stream ${role}`,
      el("strong", "", operator),
      titled(place, el("span", "place", place)),
      detail && titled(detail, el("span", "detail", withoutFolders(detail))),
    ));
  const edges = streams.flatMap(({ id, parents }) =>
    parents.map((parent) => ({ from: boxes[parent], to: boxes[id], kind: "narrow" })));
  const deadLetters = streams.filter(({ role, parents }) => role === "output" && !parents.length);
  return graph(boxes, edges, deadLetters.map(({ id }) => boxes[id]));
}

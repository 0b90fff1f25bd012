// A call's turns, and where two calls' turns first differ.
import { texts } from "./data.js";
import { element } from "./dom.js";
import { highlighted, textBlock, textBlocks } from "./text.js";

export const turnName = (turn) => turn.kind.replace("_", " ");

export function turnView(turn, search, parts) {
  const tool = turn.tool && element("code", "", highlighted(turn.tool, search));
  const isData = turn.kind === "tool_call" || turn.kind === "tool_result";
  const attachments = turn.attachments?.map((position) => ["attached", position]);
  return element(
    "div",
    `turn ${turn.kind}${parts ? " parts" : ""}`,
    element("h5", "", turnName(turn), tool, parts && element("span", "tag wary", "first difference")),
    (texts[turn.text] || !attachments) && textBlock(["", turn.text], search, isData ? "data" : ""),
    textBlocks(attachments, search, "reason"),
    turn.usage && element("p", "usage", turn.usage),
  );
}

/** Each conversation's first turn that another lacks. Arms' system prompts differ by design. */
export function partingTurns(conversations) {
  const said = conversations.map((turns) => turns.filter((turn) => turn.kind !== "system"));
  const spoken = said.filter((turns) => turns.length);
  const longest = Math.max(0, ...spoken.map((turns) => turns.length));
  for (let at = 0; at < longest; at++) {
    const forms = spoken.map(({ [at]: turn }) => turn && [turn.kind, turn.tool, turn.text, turn.attachments].join());
    if (new Set(forms).size > 1) return said.map((turns) => turns[at]);
  }
  return [];
}

export const toolsCalled = (call) =>
  (call.turns ?? []).filter((turn) => turn.kind === "tool_call").map((turn) => turn.tool);

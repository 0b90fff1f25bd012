// Finding cases by their words. A case matches if it has every word, in any order and any place.
import { fieldsOf, sortable, texts } from "./data.js";

const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

// A phrase in quotes, a score with its value such as `correct: no`, or a word.
const TERM = new RegExp(`"([^"]+)"?|(${sortable.map(literal).join("|") || "(?!)"}):\\s*(\\S+)|\\S+`, "gi");

export class Search {
  constructor(typed) {
    const sources = [...typed.matchAll(TERM)].map(([word, phrase, score, value]) =>
      score ? `\\b${literal(score)}: ${literal(value)}(?![\\d.])` : literal(phrase ?? word),
    );
    // Many cases share a text, so each term remembers which texts have it.
    this.terms = sources.map((source) => ({ pattern: new RegExp(source, "iu"), known: new Map() }));
    this.any = sources.length ? new RegExp(`(${sources.join("|")})`, "iu") : null;
  }

  /** `shown` are the positions of the columns to look in. */
  matches(item, shown) {
    if (!this.any) return true;
    const parts = [item, ...shown.flatMap((column) => item.calls[column])].map(searchedIn);
    return this.terms.every((term) => parts.some((part) => holds(part, term)));
  }

  /** A turn that has a word of the search, which the list would otherwise not show. */
  turnFound(item, call) {
    const outside = { words: "", positions: fieldsOf(call).map(([, position]) => position) };
    const lacking = this.terms.filter((term) => !holds(outside, term) && !holds(searchedIn(item), term));
    const has = (turn) => lacking.some(({ pattern }) => pattern.test(texts[turn.text]));
    return call.turns?.find((turn) => turn.kind !== "system" && has(turn));
  }
}

function holds({ words, positions }, { pattern, known }) {
  const inText = (position) => {
    if (!known.has(position)) known.set(position, pattern.test(texts[position]));
    return known.get(position);
  };
  return pattern.test(words) || positions.some(inText);
}

/** Of a case or a call. The system prompt is left out, since it would match every case. */
function searchedIn(part) {
  if (part.searched) return part.searched;
  const { name = "", tags = [], given = [], marks = [], attributes = [], artifacts = [] } = part;
  const turns = (part.turns ?? []).filter((turn) => turn.kind !== "system");
  const fields = [...given, ...fieldsOf(part), ...attributes, ...artifacts];
  const scores = marks.map(([score, value]) => `${score}: ${value}`);
  return (part.searched = {
    words: [name, ...tags, ...scores, ...turns.map((turn) => turn.tool)].join("\n"),
    positions: [...fields.map(([, position]) => position), ...turns.map((turn) => turn.text)],
  });
}

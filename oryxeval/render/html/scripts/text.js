// Users' text on the page: folded when long, with matches and telling white space marked.
import { fullLengths, texts } from "./data.js";
import { button, element, figure } from "./dom.js";

const PREVIEW = { characters: 600, lines: 10, lead: 80 };
const BLANKS = { " ": "space", "\n": "newline", "\t": "tab" };
const characters = new Intl.Segmenter();

/** The nearest place, at or before `index`, that is not inside an emoji or an accented letter. */
function boundary(text, index) {
  return index >= text.length ? text.length : characters.segment(text).containing(index).index;
}

export function clipped(text, length) {
  return text.length > length ? `${text.slice(0, boundary(text, length))}…` : text;
}

export function highlighted(text, search) {
  // The pattern is one capturing group, so every other piece is a match.
  const pieces = search.any ? text.split(search.any) : [text];
  return pieces.map((piece, at) => (at % 2 ? element("mark", "", piece) : piece));
}

/** White space at either end can decide a score, and would not be seen. */
export function withVisibleEnds(text, search) {
  const end = text.trimEnd().length;
  const start = Math.min(end, text.length - text.trimStart().length);
  const shown = (blanks) => [...blanks].map((blank) => element("span", `blank ${BLANKS[blank] ?? "space"}`, blank));
  return [shown(text.slice(0, start)), highlighted(text.slice(start, end), search), shown(text.slice(end))];
}

/** The start of a long text, or the stretch around a match that lies further in. */
function preview(text, search) {
  const from = (start) =>
    text.slice(start, boundary(text, start + PREVIEW.characters)).split("\n", PREVIEW.lines).join("\n");
  const found = search.any?.exec(text);
  let start = 0;
  if (found && found.index + found[0].length > from(0).length) {
    start = boundary(text, Math.max(found.index - PREVIEW.lead, text.lastIndexOf("\n", found.index) + 1));
  }
  const part = from(start);
  return (start ? "…" : "") + part + (start + part.length < text.length ? "…" : "");
}

export function textBlock([field, position], search, kind = "") {
  const fullLength = fullLengths[position];
  // A text that was cut may end in half an emoji.
  const text = fullLength ? clipped(texts[position], texts[position].length - 1) : texts[position];
  const drawn = (part) => (kind.includes("exact") ? withVisibleEnds : highlighted)(part, search);
  const short = preview(text, search);
  const body = element("span", "", text ? drawn(short) : element("i", "soft", "empty"));
  const block = element("div", `text ${kind}`, field && element("span", "field", field), body);
  if (short === text) return block;

  const rest = fullLength && `This is the start of ${figure(fullLength)} characters. oryx show --case prints them all.`;
  const more = fullLength ? "Show more" : `Show all ${figure(text.length)} characters`;
  let whole = false;
  const toggle = button("link", more, () => {
    whole = !whole;
    body.replaceChildren(element("span", "", drawn(whole ? text : short), whole && rest && element("i", "cut", rest)));
    toggle.textContent = whole ? "Show less" : more;
    toggle.setAttribute("aria-expanded", whole);
    if (!whole) toggle.scrollIntoView({ block: "nearest" });
  });
  toggle.setAttribute("aria-expanded", false);
  block.append(toggle);
  return block;
}

export const textBlocks = (fields, search, kind) => (fields ?? []).map((field) => textBlock(field, search, kind));

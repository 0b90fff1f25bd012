// What the list and an open case both show: what was given, and what came out.
import { images } from "./data.js";
import { element } from "./dom.js";
import { highlighted, textBlocks, withVisibleEnds } from "./text.js";

export const tagsView = (item, search) => item.tags.map((tag) => element("span", "", highlighted(tag, search)));

export function givenView(item, search) {
  if (!item.given) return element("i", "soft", "The page had no room for this case's text.");
  const pictures = item.images?.map((name, at) =>
    Object.assign(element("img"), { src: images[name], alt: `Image ${at + 1} of ${item.name}` }),
  );
  return [textBlocks(item.given, search, "exact"), pictures && element("div", "images", pictures)];
}

export function answerView(call, search) {
  const marks = call.marks.map(([score, value, tone]) =>
    element("span", `tag ${tone}`, withVisibleEnds(`${score}: ${value}`, search)),
  );
  return [
    textBlocks(call.output, search, "exact"),
    textBlocks(call.errors, search, "error"),
    call.failed && !call.errors && element("div", "text error", "error"),
    marks.length && element("div", "marks", marks),
    textBlocks(call.reasons, search, "reason"),
  ];
}

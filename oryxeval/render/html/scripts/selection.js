// Which cases and columns a view shows, and in what order.
import { cases, columns, kinds, missed, slices, sortable } from "./data.js";
import { Search } from "./search.js";

export const SIDE_BY_SIDE = 3;

const everyColumn = columns.map((_, position) => position);

export const columnNamed = (name) => columns.findIndex((column) => column.name === name);

/** The two columns that the view compares. `usual` stands in for any that it does not name. */
export function chosenPair(view, usual) {
  return [view.a, view.b].map((name, side) => (columnNamed(name) < 0 ? usual[side] : columnNamed(name)));
}

export function isOfKind(item, kind, { view, shown }) {
  if (kind === "all") return true;
  if (kind === "errors") return shown.some((column) => item.calls[column].some((call) => call.failed));
  return item.filters.some(([name, arm]) => name === kind && (!arm || !view.arm || arm === view.arm));
}

/** `pool` is what all filters but the kind leave, so that each kind can show its count. */
export function select(asked) {
  const view = { ...asked, kind: kinds.includes(asked.kind) ? asked.kind : "all" };
  const ofArm = everyColumn.filter((column) => columns[column].arm === view.arm);
  let shown = ofArm.length ? ofArm : everyColumn;
  const score = sortable.indexOf(view.sort);
  const pair = chosenPair(view, shown.length > 1 ? shown : everyColumn);
  const byGap = score >= 0 && view.order === "gap" && columns.length > 1;
  if (byGap && (shown.length > SIDE_BY_SIDE || !pair.every((column) => shown.includes(column)))) {
    shown = [...new Set(pair)];
  }

  const search = new Search(view.search);
  const slice = slices.indexOf(view.slice);
  const missing = view.misses === "*" ? shown : [columnNamed(view.misses)].filter((column) => column >= 0);
  const pool = cases.filter(
    (item) =>
      (slice < 0 || item.slices.includes(slice)) &&
      (!missing.length || missing.some((column) => item.calls[column].some(missed))) &&
      search.matches(item, shown),
  );
  let matches = pool.filter((item) => isOfKind(item, view.kind, { view, shown }));
  if (score >= 0) {
    const mean = (item, among) => meanOf(among.flatMap((column) => item.calls[column]), score);
    const sign = view.order === "highest" ? -1 : 1;
    matches = sortedBy(matches, (item) =>
      byGap ? mean(item, [pair[1]]) - mean(item, [pair[0]]) : sign * mean(item, shown),
    );
  }
  return { view, shown, pair, score, byGap, search, pool, matches };
}

export function meanOf(calls, score) {
  const values = calls.map((call) => call.numbers[score]).filter((value) => value !== null);
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

/** Lowest first, and last those that were not measured. */
function sortedBy(items, valueOf) {
  const valued = items.map((item) => [valueOf(item), item]);
  valued.sort(([x], [y]) => Number.isNaN(x) - Number.isNaN(y) || x - y || 0);
  return valued.map(([, item]) => item);
}

// The run, as render/html/cases.py describes it. A text is held once, and named by its position.

export const { columns, cases, kinds, sortable, slices, texts, fullLengths, images } = JSON.parse(
  document.getElementById("data").textContent,
);

export const casesById = new Map(cases.map((item) => [item.id, item]));

export const missed = (call) => call.marks.some(([, , tone]) => tone === "bad");

export const wentWrong = (call) => call.failed || missed(call);

/** The named texts that stand for a call in the list. */
export const fieldsOf = ({ output = [], errors = [], reasons = [] }) => [...output, ...errors, ...reasons];

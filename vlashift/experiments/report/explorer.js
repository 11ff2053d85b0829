// The episode explorer. `explorer.py` writes its data. Text is only ever set through `textContent`.
"use strict";

const PAGE_SIZE = 15;
const FILTERS = ["policy", "task", "condition", "outcome", "stage"];
const data = JSON.parse(document.getElementById("episodes").textContent);
const element = (id) => document.getElementById(id);
const text = (field, row) => data.fields[field].values[data.fields[field].codes[row]];
const quoted = (field, row) => data.fields[field].quoted[data.fields[field].codes[row]];

let matches = [];
let first = 0;
let chosen = -1;

function add(parent, tag, content = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = content;
  return child;
}

function filter() {
  matches = [...data.baselines.keys()];
  for (const field of FILTERS) {
    const code = element(`filter-${field}`).selectedIndex - 1;
    const codes = data.fields[field].codes;
    if (code >= 0) matches = matches.filter((row) => codes[row] === code);
  }
  if (element("filter-video").checked) matches = matches.filter((row) => row in data.videos);
  showPage(0);
}

function showPage(start) {
  if (start < 0 || (start > 0 && start >= matches.length)) return;
  first = start;
  const rows = matches.slice(first, first + PAGE_SIZE);
  const [from, to, total] = [first + 1, first + rows.length, matches.length].map((count) => count.toLocaleString("en"));
  element("count").textContent = rows.length ? `${from} to ${to} of ${total} episodes` : "No episode matches.";
  // A disabled button would lose the keyboard's focus.
  element("previous").setAttribute("aria-disabled", first === 0);
  element("next").setAttribute("aria-disabled", first + PAGE_SIZE >= matches.length);
  element("rows").replaceChildren();
  for (const row of rows) {
    const line = add(element("rows"), "tr");
    line.dataset.row = row;
    line.setAttribute("aria-current", row === chosen);
    line.onclick = () => choose(row);
    add(add(line, "td"), "button", `${text("task", row)}, episode ${data.numbers.episode[row]}`);
    for (const field of ["policy", "condition", "outcome", "stage"]) add(line, "td", text(field, row));
    add(line, "td", data.numbers.steps[row]);
    add(line, "td", row in data.videos ? "yes" : "");
  }
}

function moveWithArrows(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const place = matches.indexOf(Number(event.target.closest("tr").dataset.row)) + step;
  if (!(place in matches)) return;
  event.preventDefault();
  showPage(place - (place % PAGE_SIZE));
  choose(matches[place]);
  element("rows").querySelector("[aria-current=true] button").focus();
}

function choose(row) {
  chosen = row;
  for (const line of element("rows").children) line.setAttribute("aria-current", Number(line.dataset.row) === row);
  const shown = [...new Set([data.baselines[row], row])].filter((each) => each >= 0);
  element("chosen").hidden = false;
  element("chosen-title").textContent = `${text("policy", row)}: ${text("task", row)}, episode ${data.numbers.episode[row]}`;
  element("sides").replaceChildren();
  shown.forEach(describe);
  showVideo(row, shown);
}

function describe(row) {
  const side = add(element("sides"), "div");
  add(side, "b", `${text("condition", row)}: ${text("outcome", row)}`);
  const list = add(side, "dl");
  const drawn = Object.entries(JSON.parse(text("shifts", row) || "{}"));
  const entries = [
    ["Prompt", text("instruction", row)],
    ["Reply", text("reply", row)],
    ["Reason", text("reason", row)],
    ["Milestone", `${text("stage", row)}, which scores ${data.numbers.score[row]}; ${data.numbers.steps[row]} steps`],
    ...drawn.map(([shift, draw]) => [`${shift} drew`, JSON.stringify(draw).replaceAll(',"', ', "')]),
  ];
  for (const [title, content] of entries.filter(([, content]) => content)) {
    add(list, "dt", title);
    add(list, "dd", content);
  }
}

function showVideo(row, shown) {
  // The digest keeps another episode's video from passing for this one's.
  const file = `${data.videoFolder}/${row}-${data.digests[row]}.mp4`;
  const conditions = shown.map((each) => quoted("condition", each)).join(" ");
  element("command").textContent =
    `vlashift replay ${quoted("run", row)} --task ${quoted("task", row)} --shifts ${conditions} ` +
    `--episode ${data.numbers.episode[row]} --out ${data.quotedOut}/${file}`;
  showPlayer(row in data.videos);
  element("player").src = row in data.videos ? element(data.videos[row]).src : file;
}

function showPlayer(hasVideo) {
  element("player").hidden = !hasVideo;
  element("no-video").hidden = hasVideo;
}

for (const field of FILTERS) {
  for (const value of data.fields[field].values) add(element(`filter-${field}`), "option", value);
}
element("filters").onchange = filter;
element("previous").onclick = () => showPage(first - PAGE_SIZE);
element("next").onclick = () => showPage(first + PAGE_SIZE);
element("rows").onkeydown = moveWithArrows;
element("player").onloadedmetadata = () => showPlayer(true);
element("look-again").onclick = () => choose(chosen);
filter();

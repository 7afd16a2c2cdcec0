// Forms are sent in the background, so that a refusal is shown in place and loses nothing that was typed.
const who = document.getElementById("who");
who.value = localStorage.getItem("name") ?? "";
who.addEventListener("input", () => {
  localStorage.setItem("name", who.value);
  who.setCustomValidity("");
});

const toast = document.getElementById("toast");
toast.textContent = sessionStorage.getItem("said") ?? "";
sessionStorage.removeItem("said");

// It is large, so only a page that draws a chart asks for it.
let plotly;
function fetchPlotly() {
  return plotly ??= new Promise(onload => {
    document.head.append(Object.assign(document.createElement("script"), {src: "/static/plotly.min.js", onload}));
  });
}

function notice(text) {
  const box = Object.assign(document.createElement("div"), {className: "notice bad", role: "alert"});
  box.textContent = text;
  return box;
}

function complain(form, box) {
  const place = form.querySelector("[data-errors]") ?? form.closest("table, .drops") ?? form;
  place.classList.contains("bottom") ? place.prepend(box) : place.after(box);
  box.dataset.refusal = "";
  box.scrollIntoView({block: "nearest"});
}

// Only HTML that our own templates rendered, and so escaped, is put into the page.
const rendered = html => document.createRange().createContextualFragment(html);

// The answer if it is good. Otherwise the reason is shown beside the form.
async function ask(form, address, options = {}) {
  document.querySelectorAll("[data-refusal]").forEach(box => box.remove());
  form.ariaBusy = "true";
  try {
    const answer = await fetch(address, {...options, headers: {"x-fetch": "yes"}});
    if (answer.ok) return answer;
    const ours = answer.headers.get("content-type") === "application/json";
    complain(form, ours ? rendered((await answer.json()).error).firstElementChild : notice(await answer.text()));
  } catch {
    complain(form, notice(document.body.dataset.offline));
  } finally {
    form.ariaBusy = "false";
  }
}

function fieldsOf(form, button) {
  const fields = new URLSearchParams(new FormData(form, button));
  if (!form.dataset.into) fields.set("name", who.value);
  if (!("signed" in form.dataset)) return fields;
  who.setCustomValidity(who.value.trim() ? "" : who.dataset.missing);
  return who.reportValidity() ? fields : null;
}

async function finish(answer) {
  if (!answer) return;
  const {said, go} = await answer.json();
  sessionStorage.setItem("said", said);
  if (go && new URL(go, location).pathname !== location.pathname) return location.assign(go);
  if (go) history.replaceState(null, "", go);
  location.reload();
}

async function fill(place, answer) {
  if (!answer) return;
  place.replaceChildren(rendered(await answer.text()));
  await draw(place);
}

document.addEventListener("submit", async event => {
  const form = event.target, button = event.submitter, address = form.getAttribute("action");
  if (form.method !== "post" && !form.dataset.into) return;
  event.preventDefault();
  const fields = fieldsOf(form, button);
  if (!fields || form.ariaBusy === "true" || (button?.dataset.confirm && !confirm(button.dataset.confirm))) return;
  if (form.dataset.into) await fill(document.getElementById(form.dataset.into), await ask(form, `${address}?${fields}`));
  else await finish(await ask(form, address, {method: "POST", body: fields}));
});

for (const form of document.querySelectorAll("[data-upload]")) {
  const input = form.querySelector("[type=file]");
  input.addEventListener("change", async () => {
    const [file] = input.files, fields = fieldsOf(form);
    input.value = "";
    if (!file || !fields) return;
    if (file.size > form.dataset.limit) return complain(form, notice(form.dataset.large));
    fields.set("file", file.name);
    await finish(await ask(form, `${form.getAttribute("action")}?${fields}`, {method: "POST", body: file}));
  });
}

// A page that waits for work shows its progress, and loads anew at the end.
// That would lose typing, a form's answer or a click on a link, so a page in use offers a button instead.
let inUse = false;
let reloadingFor = null;  // the box whose work has ended, while the new page is on its way

function keepPage() {
  inUse = true;
  if (!reloadingFor) return;
  window.stop();
  reloadingFor.classList.add("finished");
  reloadingFor = null;
}
// In the capture phase, so that stopping comes before the form is sent, and does not stop that too.
document.querySelector("main").addEventListener("input", keepPage, {capture: true});
document.addEventListener("submit", keepPage, {capture: true});
addEventListener("beforeunload", () => { inUse = true; });

function workEnded(box) {
  if (inUse) return box.classList.add("finished");
  reloadingFor = box;
  location.reload();
}

for (const box of document.querySelectorAll("[data-task]")) {
  (async function watch() {
    const status = await fetch(`/progress?task=${box.dataset.task}`).then(answer => answer.json(), () => null);
    if (!status) return box.replaceWith(notice(document.body.dataset.offline));
    if (status.state !== "working") return workEnded(box);
    box.firstElementChild.textContent = status.doing;
    box.querySelector("progress").value = status.done;
    setTimeout(watch, 500);
  })();
}

async function showLine(button) {
  const row = button.closest("tr"), quantity = row.querySelector(".quantity").value;
  const answer = await ask(button.form, `${button.dataset.line}&quantity=${encodeURIComponent(quantity)}`);
  if (row.nextElementSibling?.className === "detail") await fill(row.nextElementSibling.firstElementChild, answer);
}

function toggleLine(button) {
  const row = button.closest("tr");
  button.ariaExpanded = String(button.ariaExpanded !== "true");
  if (button.ariaExpanded === "false") return row.nextElementSibling.remove();
  const detail = Object.assign(document.createElement("tr"), {className: "detail"});
  detail.insertCell().colSpan = 10;
  row.after(detail);
  showLine(button);
}
addEventListener("load", () => document.querySelectorAll("[data-open]").forEach(toggleLine));

document.addEventListener("click", event => {
  const {dataset} = event.target;
  if (dataset.line) toggleLine(event.target);
  if ("reload" in dataset) location.reload();
  if ("all" in dataset) event.target.form.querySelectorAll("[name^=pick]").forEach(box => { box.checked = event.target.checked; });
  // A link to a field of this page opens the part that it is in.
  if ("focus" in dataset && event.target.pathname === location.pathname) {
    event.preventDefault();
    const target = document.querySelector(event.target.hash);
    target?.closest("details")?.setAttribute("open", "");
    (target?.querySelector("input:not([type=hidden])") ?? target)?.focus();
  }
  if (dataset.span) {
    const place = document.querySelector("#fan .chart");
    document.querySelectorAll("[data-span]").forEach(button => { button.ariaPressed = String(button === event.target); });
    Plotly.relayout(place, JSON.parse(place.querySelector("script").textContent).spans[dataset.span]);
  }
});

document.addEventListener("change", event => {
  // What a file would do is shown anew for each choice of how to read it.
  if (event.target.form?.id === "reading") return event.target.form.requestSubmit();
  if (!event.target.matches(".quantity")) return;
  const row = event.target.closest("tr"), button = row.querySelector("[aria-expanded=true]");
  row.querySelector("[name^=pick]").checked = true;
  if (button) showLine(button);
});

document.addEventListener("keydown", event => {
  if (event.key === "/" && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  }
  // Up and down move between quantities, as in a spreadsheet.
  if (event.target.matches(".quantity") && ["ArrowUp", "ArrowDown"].includes(event.key)) {
    event.preventDefault();
    const all = [...document.querySelectorAll(".quantity")];
    const next = all[all.indexOf(event.target) + (event.key === "ArrowUp" ? -1 : 1)];
    next?.focus();
    next?.select();
  }
});

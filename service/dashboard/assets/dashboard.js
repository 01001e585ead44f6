// The server renders everything. This script only fetches its HTML and puts it in place, as attributes ask:
//
//   form[data-refusal=ID]   is sent in the background, so that a refusal appears in #ID and the form keeps its state
//   form[data-into=ID]      shows its answer in #ID, at once and at every change; with data-preview, from that path
//   form[data-redraw=PATH]  has its #fields drawn again after a reload, and when one with data-reshapes changes
//   [data-at=NAME]          in an answer, moves to the field of that name
//   [data-set=JSON]         sets fields when it is pressed
//   [data-live]             is fetched again until the server no longer marks it so

const POLL_MS = 400;
const RETRY_MS = 2000;
const TYPING_MS = 350;
const SILENCE = '<p class="notice bad" role="alert">The server does not answer. Is it still running?</p>';
const previews = new WeakMap(); // for each form, what aborts its latest preview

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const contents = (form) => String(new URLSearchParams(new FormData(form)));

/** Send a form. A failure to connect comes back as a refusal like the server's own. */
async function send(form, path, signal, data = new FormData(form)) {
  // Fields named `action` and `method` hide the form's properties of those names.
  const url = new URL(path || form.getAttribute("action"), location);
  const options = { method: form.getAttribute("method"), headers: { "X-Fragment": "1" }, signal };
  if (options.method === "get") url.search = new URLSearchParams(data);
  else options.body = form.enctype === "multipart/form-data" ? data : new URLSearchParams(data);
  try {
    const response = await fetch(url, options);
    if (response.redirected) return { next: response.url };
    const away = response.status === 502 || response.status === 504; // as a proxy says it
    return away ? { html: SILENCE, away } : { html: await response.text(), ok: response.ok };
  } catch {
    return { html: SILENCE, away: true };
  }
}

/** Returns the element that most needs to be seen. */
function show(form, place, html) {
  form.querySelectorAll("[data-at]").forEach((old) => old.remove());
  form.querySelectorAll("[aria-invalid]").forEach((field) => (field.ariaInvalid = null));
  const wasOpen = place.querySelector("details[open]");
  place.innerHTML = html;
  if (wasOpen) place.querySelector("details")?.setAttribute("open", "");
  place.ariaBusy = null;
  const fault = place.querySelector("[data-at]");
  const field = fault && form.querySelector(`[name="${fault.dataset.at}"]`);
  if (!field) return place;
  field.ariaInvalid = "true";
  field.closest("details")?.setAttribute("open", "");
  field.closest(".field").after(fault);
  return fault;
}

/** The form may be corrected while it is on its way. Its refusal is then stale, and a further press is kept. */
function submitInBackground(form) {
  let sent, again;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    again = form.ariaBusy && contents(form) !== sent; // a double click sends nothing twice
    if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
    form.ariaBusy = "true";
    sent = contents(form);
    const { next, html } = await send(form);
    if (next) return location.assign(next);
    form.ariaBusy = null;
    if (again) return form.requestSubmit();
    if (form.dataset.into && contents(form) !== sent) return;
    previews.get(form)?.abort();
    show(form, document.getElementById(form.dataset.refusal), html).scrollIntoView({ block: "nearest" });
  });
  addEventListener("pageshow", () => (form.ariaBusy = null));
}

/** The answer is marked as stale from the first keystroke, and asked for until the server gives it. */
async function preview(form, delay = 0) {
  const place = document.getElementById(form.dataset.into);
  previews.get(form)?.abort();
  previews.set(form, new AbortController());
  const { signal } = previews.get(form);
  place.ariaBusy = "true";
  for (await pause(delay); !signal.aborted; await pause(RETRY_MS)) {
    const { html, away } = await send(form, form.dataset.preview, signal);
    if (signal.aborted) return;
    show(form, place, html);
    if (!away) return;
  }
}

/** Draw the fields for what the form holds, or for the `saved` contents. What is entered meanwhile is never lost. */
async function redraw(form, saved) {
  const before = contents(form);
  const { html, ok } = await send(form, form.dataset.redraw, null, saved ?? before);
  if (contents(form) !== before) return redraw(form);
  if (!ok) return;
  const namesakes = (name) => [...document.getElementsByName(name)];
  const { name } = document.activeElement;
  const focused = namesakes(name).indexOf(document.activeElement);
  const open = [...form.querySelectorAll("details[id][open]")].map((part) => part.id);
  document.getElementById("fields").innerHTML = html;
  open.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  namesakes(name)[focused]?.focus({ preventScroll: true });
  history.replaceState(contents(form), "");
  preview(form);
}

function answerChanges(form) {
  form.addEventListener("input", ({ target }) => {
    if (form.dataset.redraw) history.replaceState(contents(form), "");
    if (target.matches("[data-reshapes]")) redraw(form);
    preview(form, target.matches("select, [type=checkbox], [type=radio]") ? 0 : TYPING_MS);
  });
  // By `pageshow` the browser has restored the fields, unless the server is to.
  addEventListener("pageshow", () => (form.dataset.redraw && history.state ? redraw(form, history.state) : preview(form)));
  if (form.dataset.refusal) return;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    preview(form);
  });
}

async function follow(part) {
  const silence = document.getElementById("silence");
  while (true) {
    await pause(POLL_MS);
    const response = await fetch(location).catch(() => null);
    const page = response?.status < 500 && (await response.text().catch(() => null));
    silence.hidden = Boolean(page);
    if (!page) continue; // a job outlives a restart of the server
    const fresh = new DOMParser().parseFromString(page, "text/html").querySelector("[data-live]");
    if (!fresh) return location.replace(response.url);
    if (fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
  }
}

/** Files are uploaded as soon as they are chosen. A drop zone also takes those dropped anywhere on its page. */
function acceptFiles(input) {
  const upload = () => input.files.length && input.form.requestSubmit();
  input.addEventListener("click", () => (input.value = "")); // so that choosing a corrected file again is a change
  input.addEventListener("change", upload);
  if (!input.closest(".drop")) return;
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      event.preventDefault();
      input.parentElement.classList.toggle("over", type === "dragover");
      if (type !== "drop") return;
      input.files = event.dataTransfer.files;
      upload();
    });
  }
}

/** Among checkboxes, the one with the value is flipped. */
function setFields(button) {
  for (const [name, value] of Object.entries(JSON.parse(button.dataset.set))) {
    const fields = [...button.form.querySelectorAll(`[name="${name}"]`)];
    const field = fields.find((each) => each.type !== "checkbox" || each.value === value);
    if (field.type === "checkbox") field.checked = !field.checked;
    else field.value = value;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

/** After an edit, the call to copy is the one that is still on its way. */
async function copy(button) {
  const place = button.closest("[aria-busy]");
  while (place?.ariaBusy) await pause(50);
  const call = button.isConnected ? button.previousElementSibling : place.querySelector(".call pre");
  if (!call) return;
  getSelection().selectAllChildren(call); // all that is possible without HTTPS or localhost
  await navigator.clipboard?.writeText(call.textContent);
}

addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-set]")) setFields(target);
});

document.querySelectorAll("form[data-refusal]").forEach(submitInBackground);
document.querySelectorAll("form[data-into]").forEach(answerChanges);
document.querySelectorAll("[data-live]").forEach(follow);
document.querySelectorAll("input[type=file]").forEach(acceptFiles);

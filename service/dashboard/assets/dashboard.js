// The server renders everything. This script only fetches its HTML and puts it in place, as attributes ask:
//
//   form[data-refusal=ID]  is sent in the background, so that a refusal appears in #ID and the form keeps its state
//   form[data-into=ID]     shows its answer in #ID at every change; with data-preview also at once, and from that path
//   [data-live]            is fetched again until the server no longer marks it so

const POLL_MS = 400;
const previews = new WeakMap(); // for each form, what aborts its latest preview

/** Send a form. A failure to connect comes back as a refusal like the server's own. */
async function send(form, path, signal) {
  const data = new FormData(form);
  // Fields named `action` and `method` hide the form's properties of those names.
  const url = new URL(path || form.getAttribute("action"), location);
  const options = { method: form.getAttribute("method"), headers: { "X-Fragment": "1" }, signal };
  if (options.method === "get") url.search = new URLSearchParams(data);
  else options.body = form.enctype === "multipart/form-data" ? data : new URLSearchParams(data);
  try {
    const response = await fetch(url, options);
    return response.redirected ? { next: response.url } : { html: await response.text() };
  } catch {
    return { html: '<p class="notice bad" role="alert">The server does not answer. Is it still running?</p>' };
  }
}

/** The form may be corrected while it is on its way. Its refusal is then stale, and a further press is kept. */
function submitInBackground(form) {
  const contents = () => String(new URLSearchParams(new FormData(form)));
  let sent, again;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    again = form.ariaBusy && contents() !== sent; // a double click sends nothing twice
    if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
    form.ariaBusy = "true";
    sent = contents();
    const { next, html } = await send(form);
    if (next) return location.assign(next);
    form.ariaBusy = null;
    if (again) return form.requestSubmit();
    if (form.dataset.into && contents() !== sent) return;
    previews.get(form)?.abort();
    const place = document.getElementById(form.dataset.refusal);
    place.innerHTML = html;
    place.ariaBusy = null;
    place.scrollIntoView({ block: "nearest" });
  });
  addEventListener("pageshow", () => (form.ariaBusy = null));
}

function answerChanges(form) {
  const place = document.getElementById(form.dataset.into);
  async function update() {
    previews.get(form)?.abort();
    previews.set(form, new AbortController());
    const { signal } = previews.get(form);
    place.ariaBusy = "true";
    const { html } = await send(form, form.dataset.preview, signal);
    if (signal.aborted) return;
    place.innerHTML = html;
    place.ariaBusy = null;
  }
  form.addEventListener("change", update);
  if ("preview" in form.dataset) addEventListener("pageshow", update); // by then the browser has restored the fields
  if (!form.dataset.refusal) form.addEventListener("submit", (event) => event.preventDefault());
}

async function follow(part) {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    const response = await fetch(location).catch(() => null);
    if (!response || response.status >= 500) continue; // a job outlives a restart of the server
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-live]");
    if (!fresh) return location.replace(response.url);
    if (fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
  }
}

/** A file dropped anywhere on the page is uploaded; the browser would otherwise leave the page to show it. */
function acceptFiles(input) {
  const upload = () => input.files.length && input.form.requestSubmit();
  input.addEventListener("click", () => (input.value = "")); // so that choosing a corrected file again is a change
  input.addEventListener("change", upload);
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

addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  getSelection().selectAllChildren(target.previousElementSibling); // all that is possible without HTTPS or localhost
  await navigator.clipboard?.writeText(target.previousElementSibling.textContent);
});

document.querySelectorAll("form[data-refusal]").forEach(submitInBackground);
document.querySelectorAll("form[data-into]").forEach(answerChanges);
document.querySelectorAll("[data-live]").forEach(follow);
document.querySelectorAll("input[type=file]").forEach(acceptFiles);

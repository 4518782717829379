// Keeps a page up to date. All markup comes from the server, which has escaped it: nothing here
// builds any from text.
import { showOutput } from "./output.js";

const liveParts = (page) => [...page.querySelectorAll("[data-live]")];
const drawn = new Map(liveParts(document).map((part) => [part.id, part.outerHTML]));
const offline = document.getElementById("offline");

// Replaces a part that has changed, and puts the keyboard back where it was.
function redraw(part) {
  const old = document.getElementById(part.id);
  const selection = getSelection();
  const selected = !selection.isCollapsed && old?.contains(selection.anchorNode);
  // A review is never swapped for another under its reader: approving says that this one was read.
  const beingRead = old?.querySelector("#approve") && part.querySelector("#approve");
  if (!old || selected || beingRead || drawn.get(part.id) === part.outerHTML) return;
  drawn.set(part.id, part.outerHTML);
  const focused = old.contains(document.activeElement) && document.activeElement;
  old.replaceWith(part);
  if (!focused) return;
  const twin = (e) => e.id === focused.id && e.getAttribute("href") === focused.getAttribute("href");
  [...part.querySelectorAll(focused.localName)].find(twin)?.focus({ preventScroll: true });
}

async function fetchPage() {
  const reply = await fetch(location.href);
  if (reply.status === 401) location.replace(location.href.split("#")[0]);
  if (reply.ok) liveParts(new DOMParser().parseFromString(await reply.text(), "text/html")).forEach(redraw);
}

// One fetch runs at a time, and at most one more waits.
let fetching = Promise.resolve();
let waiting = false;
function refresh() {
  if (waiting) return;
  waiting = true;
  fetching = fetching.then(() => {
    waiting = false;
    return fetchPage().catch(() => (offline.hidden = false));
  });
}

let address = document.querySelector("[data-follow]")?.dataset.follow;
let stream, retry;

// A browser allows a server only six connections, so a hidden tab gives its own up.
function follow() {
  stream?.close();
  clearTimeout(retry);
  if (!address || document.hidden) return;
  stream = new EventSource(address);
  stream.addEventListener("output", (event) => showOutput(JSON.parse(event.data)));
  stream.addEventListener("changed", () => {
    offline.hidden = true;
    refresh();
  });
  stream.addEventListener("done", () => {
    address = null;
    stream.close();
  });
  stream.addEventListener("error", () => {
    stream.close();
    retry = setTimeout(() => {
      offline.hidden = false;
      refresh();
      follow();
    }, 1000);
  });
}
document.addEventListener("visibilitychange", follow);
follow();

// A second click must not ask twice.
document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
  if (button?.dataset.busy) button.textContent = button.dataset.busy;
});
addEventListener("pageshow", (event) => event.persisted && location.reload());

document.addEventListener("keydown", (event) => {
  const search = document.querySelector('[aria-keyshortcuts="/"]');
  if (event.key !== "/" || !search || event.target.matches("input:not([type=range]), select")) return;
  event.preventDefault();
  search.focus();
});

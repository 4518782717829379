// An execution's output: following it, paging back through it, and replaying it.
const byId = (id) => document.getElementById(id);
const screen = byId("screen");

function startAt(offset) {
  screen.dataset.start = offset;
  byId("earlier").hidden = offset === 0;
}

export function showOutput(output) {
  if (!screen) return;
  const following = screen.scrollHeight - screen.scrollTop - screen.clientHeight < 40;
  if (!output.more) {
    byId("lines").replaceChildren();
    startAt(output.start);
  }
  byId("lines").insertAdjacentHTML("beforeend", output.lines);
  byId("rest").innerHTML = output.rest;
  if (following || !output.more) screen.scrollTop = screen.scrollHeight;
}

async function read(query) {
  const reply = await fetch(`${screen.dataset.source}?${query}`).catch(() => null);
  if (reply?.ok) return reply.json();
  return { start: 0, lines: "", rest: "[That part of the output cannot be read: it was removed, or the server does not answer.]\n" };
}

async function showEarlier() {
  const before = screen.dataset.start;
  const output = await read(`before=${before}`);
  if (screen.dataset.start !== before) return;
  const fromEnd = screen.scrollHeight - screen.scrollTop;
  byId("lines").insertAdjacentHTML("afterbegin", output.lines + output.rest);
  startAt(output.start);
  screen.scrollTop = screen.scrollHeight - fromEnd;
}

// The server finds the output as of a moment, so a replay of any size loads one screen at a time.
let seeking = false;
async function seek() {
  const slider = byId("slider");
  const at = slider.valueAsNumber;
  const seconds = at / 1000;
  slider.ariaValueText = byId("moment").value =
    seconds < 60 ? `${seconds.toFixed(2)}s` : `${Math.floor(seconds / 60)}m${Math.floor(seconds % 60)}s`;
  for (const event of document.querySelectorAll("[data-at]")) event.classList.toggle("later", Number(event.dataset.at) > at);
  if (seeking) return;
  seeking = true;
  showOutput(await read(at < Number(slider.max) ? `until=${Number(slider.dataset.began) + at}` : ""));
  seeking = false;
  if (slider.valueAsNumber !== at) seek();
}

let playing = null;
function pause() {
  clearInterval(playing);
  playing = null;
  byId("play").textContent = "Replay";
}

function play() {
  const slider = byId("slider");
  if (slider.value === slider.max) slider.value = 0;
  byId("play").textContent = "Pause";
  let last = performance.now();
  playing = setInterval(() => {
    const now = performance.now();
    slider.valueAsNumber += (now - last) * byId("speed").value;
    last = now;
    if (slider.value === slider.max) pause();
    seek();
  }, 100);
  seek();
}

if (screen) {
  screen.scrollTop = screen.scrollHeight;
  // The replay's controls arrive only once the execution is over.
  document.addEventListener("click", ({ target }) => {
    if (target.id === "earlier") showEarlier();
    if (target.id === "play") (playing ? pause : play)();
  });
  document.addEventListener("input", ({ target }) => target.id === "slider" && seek());
  document.addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.target.id !== "slider" || !direction) return;
    event.preventDefault(); // Its own step is a millisecond.
    event.target.valueAsNumber += direction * Math.ceil(event.target.max / 100);
    seek();
  });
}

"use strict";
const MOST_CLASSES = 5, MOST_CARDS = 50, SIDE = 440;
const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * (share < 1 ? Math.min(share, 0.999) : 1)).toFixed(1)}%`;
let queue = Promise.resolve(), looks = 0;

// Strings become text nodes, so no name is ever read as markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

async function ask(path, options = {}) {
  const token = byId("token")?.value.trim();
  if (/[^!-~]/.test(token ?? "")) return { error: "The token is wrong." };
  try {
    const response = await fetch(path, { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
    if (response.status === 401) return { error: token ? "The token is wrong." : "Enter the token first." };
    return await response.json();
  } catch {
    return { error: "The file cannot be read, or the server did not answer." };
  }
}

async function showHealth() {
  const look = ++looks, health = await ask("health");
  if (look !== looks) return;
  let state = health.error ?? (health.status === "ok" ? "Enter the server's token." : "There is no model yet.");
  if (health.version) {
    const { pictures, unfamiliar } = health.unfamiliar.recent;
    state = `Model ${health.version}, with ${health.classes.length} classes.`;
    if (pictures) state += ` Recent pictures that were unfamiliar: ${unfamiliar} of ${pictures}.`;
    byId("name").textContent = health.model;
  }
  byId("state").textContent = state;
  Object.assign(byId("warning"), { textContent: health.warning ?? "", hidden: !health.warning });
}

function verdict(line) {
  const ranked = Object.entries(line.probabilities).sort((a, b) => b[1] - a[1]);
  const rows = ranked.slice(0, MOST_CLASSES).map(([name, chance]) => {
    const bar = Object.assign(element("progress", ""), { value: chance });
    return element("li", "", element("span", "", name), bar, element("span", "", percent(chance)));
  });
  const made = element("div", line.unfamiliar ? "warn" : "");
  made.append(element("p", "label", line.unfamiliar ? byId("serving").dataset.none : line.label));
  if (line.unfamiliar) made.append(element("p", "muted", `Unlike the training pictures. Nearest: ${line.label}.`));
  made.append(element("ul", "chances", ...rows));
  if (line.glyph) made.append(Object.assign(element("img", "glyph"), { src: line.glyph, alt: "The model's drawing" }));
  return made;
}

async function preview(file, lines) {
  const picture = await createImageBitmap(file).catch(() => null);
  if (!picture) return element("div", "absent", "No preview");
  const scale = SIDE / Math.max(picture.width, picture.height);
  const [width, height] = [picture.width, picture.height].map((side) => Math.max(1, Math.round(side * scale)));
  const canvas = Object.assign(element("canvas", ""), { width, height }), pen = canvas.getContext("2d");
  pen.drawImage(picture, 0, 0, width, height);
  picture.close();
  Object.assign(pen, { strokeStyle: "#ffd43b", fillStyle: "#ffd43b", lineWidth: 4, font: "bold 24px sans-serif" });
  lines.filter((line) => line.face).forEach((line, number) => {
    const box = line.face.map((value) => value * scale);
    pen.strokeRect(...box);
    if (lines.length > 1) pen.fillText(number + 1, box[0] + 6, box[1] + 26);
  });
  return canvas;
}

async function answer(file) {
  const line = await ask("predict", { method: "POST", body: file }), lines = [line, ...(line.other_faces ?? [])];
  const words = element("div", "", element("p", "muted source", file.name));
  if (line.error) words.append(element("p", "wrong", line.error));
  else lines.forEach((each, number) => {
    if (lines.length > 1) words.append(element("p", "strong face", `Face ${number + 1}`));
    words.append(verdict(each));
  });
  const shown = line.error && !line.error.includes("face") ? element("div", "absent", "No answer") : preview(file, lines);
  byId("answers").prepend(element("article", "card answer", await shown, words));
  byId("answers").children[MOST_CARDS]?.remove();
}

function take(files) {
  for (const file of [...files]) queue = queue.then(() => answer(file));
  queue = queue.then(showHealth);
}

byId("files").addEventListener("change", ({ target }) => {
  take(target.files);
  target.value = "";
});
byId("token")?.addEventListener("input", showHealth);
document.addEventListener("paste", (event) => take(event.clipboardData.files));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") take(event.dataTransfer.files);
  });
}
showHealth();

"use strict";
const page = document.getElementById("review");
const save = document.getElementById("save");
const classes = JSON.parse(page.dataset.classes);
const cards = [...page.querySelectorAll(".choice")];
const decisions = new Map();
let unsaved = false;

function decide(picture, choice) {
  if (choice) decisions.set(picture, choice);
  else decisions.delete(picture);
  // One picture can be listed in several places.
  for (const card of cards) if (card.dataset.picture === picture) show(card, choice);
  unsaved = decisions.size > 0;
  showCount();
}

function show(card, choice) {
  card.dataset.action = choice?.action ?? "";
  for (const button of card.querySelectorAll("button")) {
    button.setAttribute("aria-pressed", button.value === choice?.action);
  }
  const menu = card.querySelector("select");
  menu.hidden = choice?.action !== "relabel";
  if (menu.hidden) return;
  // Filled on first use: hundreds of classes on every card would make the page slow to open.
  if (!menu.length) for (const name of classes) menu.add(new Option(name, name));
  menu.value = choice.label;
}

function showCount() {
  const count = decisions.size;
  const words = `${count} decision${count === 1 ? "" : "s"}, ${unsaved ? "not saved" : "saved"}`;
  document.getElementById("count").textContent = count ? words : "No decisions yet";
  save.disabled = !count;
}

for (const card of cards) {
  const { picture, suggested } = card.dataset;
  for (const button of card.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      const action = button.value;
      const label = action === "relabel" ? suggested || classes[0] : null;
      decide(picture, decisions.get(picture)?.action === action ? null : { action, label });
    });
  }
  card.querySelector("select").addEventListener("change", (event) => {
    decide(picture, { action: "relabel", label: event.target.value });
  });
}

save.addEventListener("click", () => {
  const { project } = page.dataset;
  const text = JSON.stringify({ project, decisions: Object.fromEntries(decisions) }, null, 2);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  link.download = `${project}-review.json`;
  link.click();
  unsaved = false;
  showCount();
});

window.addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});

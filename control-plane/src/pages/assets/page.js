// Conveniences only: every page works without this script.
"use strict";

/** @param {HTMLButtonElement} button */
async function copy(button) {
  const code = button.parentElement?.querySelector("code");
  if (!code) return;
  // Where the clipboard is not open to scripts, as over plain HTTP, the text is at least selected.
  getSelection()?.selectAllChildren(code);
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(code.textContent ?? "");
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", (event) => {
  const button = event.target;
  if (!(button instanceof HTMLButtonElement)) return;
  if ("copy" in button.dataset) void copy(button);
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) event.preventDefault();
  if (button.dataset.busy) button.textContent = button.dataset.busy;
});

const waiting = document.querySelector("button[data-press]");
if (waiting instanceof HTMLButtonElement) {
  // Going back must not press it again.
  history.replaceState(null, "", location.pathname);
  waiting.click();
}

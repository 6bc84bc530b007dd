// Filters the flipped tasks. Without scripts, the page lists them all.
"use strict";
const PAGE = 15;
const filter = document.getElementById("filter");
const more = document.getElementById("more");
const search = filter.querySelector("input");
const choices = [...filter.querySelectorAll("select")];
const flips = [...document.querySelectorAll(".flip")].map((element) => ({
  element,
  text: element.textContent.toLowerCase(),
}));
let limit = PAGE;

function show() {
  const wanted = search.value.trim().toLowerCase();
  let matches = 0;
  for (const { element, text } of flips) {
    const chosen = choices.every(({ name, value }) => !value || element.dataset[name] === value);
    const matching = chosen && text.includes(wanted);
    if (matching) matches += 1;
    element.hidden = !matching || matches > limit;
  }
  const shown = matches > limit ? `; the first ${limit} are shown` : "";
  document.getElementById("matches").textContent = `${matches} of ${flips.length} flips match${shown}.`;
  more.hidden = matches <= limit;
}

filter.addEventListener("input", () => {
  limit = PAGE;
  show();
});
more.addEventListener("click", () => {
  limit += 3 * PAGE;
  show();
});
filter.hidden = false;
show();

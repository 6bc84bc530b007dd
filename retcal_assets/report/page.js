// Without scripts, the page lists every reply, and a click selects a digest.
"use strict";
const PAGE = 15;

for (const button of document.querySelectorAll(".copy")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    const digest = button.previousElementSibling;
    getSelection().selectAllChildren(digest);
    navigator.clipboard?.writeText(digest.textContent).then(() => button.classList.add("done"), () => {});
  });
}

// The address holds the filter, so that Back, a reload and a link all show the same list.
function filterReplies(filter) {
  const more = document.getElementById("more");
  const link = document.getElementById("link");
  const notice = document.getElementById("gone");
  const copied = document.getElementById("copied");
  const search = filter.querySelector("input");
  const choices = [...filter.querySelectorAll("select")];
  const fields = [...choices, search];
  const flips = [...document.querySelectorAll(".flip")].map((element) => ({
    element,
    text: element.textContent.toLowerCase(),
  }));
  let limit = PAGE;
  let typing = false;

  function address() {
    const set = fields.filter(({ value }) => value).map(({ name, value }) => [name, value]);
    return `?${new URLSearchParams(set)}#flips`;
  }

  function show() {
    const wanted = search.value.trim().toLowerCase();
    const matching = [];
    for (const { element, text } of flips) {
      const chosen = choices.every(({ name, value }) => !value || element.dataset[name] === value);
      element.hidden = !chosen || !text.includes(wanted) || matching.push(element) > limit;
    }
    const shown = matching.length > limit ? `; the first ${limit} are shown` : "";
    document.getElementById("matches").textContent = `${matching.length} of ${flips.length} match${shown}.`;
    link.href = address();
    copied.textContent = "";
    more.hidden = matching.length <= limit;
    return matching;
  }

  function follow() {
    const asked = new URLSearchParams(location.search);
    const gone = [];
    for (const field of fields) {
      field.value = asked.get(field.name) ?? "";
      if (field.selectedIndex < 0) {
        gone.push(`"${asked.get(field.name)}"`);
        field.value = "";
      }
    }
    notice.hidden = !gone.length;
    notice.textContent = `This link asks for ${gone.join(" and ")}, which this report no longer has. That filter is left out.`;
    typing = false;
    show();
  }

  filter.addEventListener("input", ({ target }) => {
    limit = PAGE;
    notice.hidden = true;
    show();
    // A word is one step back, and not one for each letter.
    history[typing && target === search ? "replaceState" : "pushState"](null, "", address());
    typing = target === search;
  });
  link.addEventListener("click", (event) => {
    if (!navigator.clipboard) return;
    event.preventDefault();
    const say = (text) => () => (copied.textContent = text);
    navigator.clipboard.writeText(link.href).then(say("Copied."), say("Copy it from the address bar."));
  });
  more.addEventListener("click", () => {
    const first = limit;
    limit += 3 * PAGE;
    show()[first].querySelector("summary").focus();
  });
  addEventListener("popstate", follow);
  addEventListener("pageshow", follow);
  filter.hidden = false;
  follow();
}

document.querySelectorAll("#filter").forEach(filterReplies);

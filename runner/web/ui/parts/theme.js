// Light or dark: the system's choice, unless the user made the other one here.

const STORAGE_KEY = "runner.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function switchTheme() {
  if (localStorage.getItem(STORAGE_KEY) === otherThanSystem()) localStorage.removeItem(STORAGE_KEY);
  else localStorage.setItem(STORAGE_KEY, otherThanSystem());
  apply();
}

function otherThanSystem() {
  return systemIsDark.matches ? "light" : "dark";
}

function apply() {
  document.documentElement.style.colorScheme = localStorage.getItem(STORAGE_KEY) ?? "";
}

apply();

import { computed, signal } from "@preact/signals";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const system = signal(prefersDark.matches ? "dark" : "light");
const chosen = signal(localStorage.getItem("theme"));

prefersDark.addEventListener("change", ({ matches }) => {
  system.value = matches ? "dark" : "light";
});

export const theme = computed(() => chosen.value ?? system.value);

/** Going back to the system's theme follows the system again. */
export function switchTheme() {
  const other = theme.value === "dark" ? "light" : "dark";
  const choice = other === system.value ? null : other;
  if (choice) localStorage.setItem("theme", choice);
  else localStorage.removeItem("theme");
  document.documentElement.dataset.theme = choice ?? "system";
  chosen.value = choice;
}

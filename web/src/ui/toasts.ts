import { signal } from "@preact/signals";

export type Toast = { message: string; hint?: string; kind?: string; link?: { text: string; href: string } };

export const toasts = signal<Toast[]>([]);

export function dismiss(shown: Toast) {
  toasts.value = toasts.value.filter((other) => other !== shown);
}

/** An error has a `kind`, and stays longer. */
export function toast(shown: Toast) {
  toasts.value = [...toasts.value.slice(-2), shown];
  setTimeout(() => dismiss(shown), shown.kind ? 15_000 : 4000);
}

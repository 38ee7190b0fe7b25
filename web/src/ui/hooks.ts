import { signal } from "@preact/signals";
import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";

/** Ticks every few seconds, for what no event announces. */
export const clock = signal(Date.now());
setInterval(() => {
  if (!document.hidden) clock.value = Date.now();
}, 5000);

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · Tablemill`;
  }, [title]);
}

/** Keys that work anywhere but in a field or a dialog. */
export function useKeys(actions: Record<string, (() => unknown) | undefined>) {
  const latest = useRef(actions);
  latest.current = actions;
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent) => {
      // In a panel, the arrows scroll.
      const takers = `input, textarea, select, dialog, :popover-open${event.key.startsWith("Arrow") ? ", aside" : ""}`;
      const isTaken = (event.target as Element).closest(takers);
      const action = latest.current[event.key];
      if (!action || isTaken || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey)
        return;
      event.preventDefault();
      if (!event.repeat || !/^[a-z]$/i.test(event.key)) action();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, []);
}

/** Whether the element has been on screen. */
export function useWasSeen(element: RefObject<Element | null>): boolean {
  const [wasSeen, setWasSeen] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => {
      if (entries.some((entry) => entry.isIntersecting)) setWasSeen(true);
    });
    if (element.current) observer.observe(element.current);
    return () => observer.disconnect();
  }, [element]);
  return wasSeen;
}

/** The value or, while that is loading, the one before it, so that a view does not blink. */
export function useLatest<T>(value: T | undefined): T | undefined {
  const kept = useRef(value);
  kept.current = value ?? kept.current;
  return kept.current;
}

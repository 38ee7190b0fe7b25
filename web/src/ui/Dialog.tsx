import { X } from "lucide-preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { type Children, IconButton } from "./basics";

type Props = { title: string; onClose: () => void; bare?: boolean } & Children;

/** Open for as long as it is rendered. The browser holds the focus in it, and closes it on Escape. */
export function Dialog({ title, onClose, bare, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    element?.addEventListener("click", (event) => event.target === element && element.close());
  }, []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      {!bare && (
        <header>
          <h2>{title}</h2>
          <IconButton icon={X} label="Close" onClick={() => dialog.current?.close()} />
        </header>
      )}
      {children}
    </dialog>
  );
}

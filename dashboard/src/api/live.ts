// Data that keeps itself up to date.

import { useEffect, useState } from "preact/hooks";
import { Failure, get, withQuery, type Query } from "./client";

export interface Live<T> {
  /** The last that was loaded. It stays through a failure, unless its object has gone. */
  data?: T;
  failure?: Failure;
}

const STALE = "aloft-stale";

export const OFTEN = 3;
export const SELDOM = 30;
/** For what asks a cloud, and so is not loaded again after every change. */
export const RARELY = 900;

/** Has what is on the page loaded again now. */
export function reload(): void {
  dispatchEvent(new Event(STALE));
}

/**
 * Loads now, whenever `key` changes, and every so many seconds while the tab is in view.
 * A call that did not reach the server is soon made again.
 */
export function useLive<T>(
  key: string,
  load: (before?: T) => Promise<T>,
  seconds = OFTEN,
): Live<T> {
  const [live, setLive] = useState<Live<T>>({});
  useEffect(() => {
    let timer: number | undefined;
    let turn = 0;
    let latest: T | undefined;
    const run = async () => {
      const ours = ++turn;
      clearTimeout(timer);
      const loaded: Live<T> = await load(latest).then(
        (data) => ({ data }),
        (thrown) => ({ failure: Failure.of(thrown) }),
      );
      if (ours !== turn) return;
      latest = loaded.failure?.isPassing ? latest : loaded.data;
      setLive({ data: latest, failure: loaded.failure });
      const pause = loaded.failure?.code === "unreachable" ? Math.min(seconds, OFTEN) : seconds;
      timer = window.setTimeout(wake, pause * 1000);
    };
    const wake = () => {
      if (!document.hidden) void run();
      else document.addEventListener("visibilitychange", wake, { once: true });
    };
    if (seconds < RARELY) addEventListener(STALE, wake);
    void run();
    return () => {
      turn += 1;
      clearTimeout(timer);
      removeEventListener(STALE, wake);
      document.removeEventListener("visibilitychange", wake);
    };
  }, [key, seconds]);
  return live;
}

export function useGet<T>(address: string, query: Query = {}, seconds = OFTEN): Live<T> {
  return useLive(withQuery(address, query), () => get<T>(address, query), seconds);
}

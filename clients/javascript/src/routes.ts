// The request and response types of each route in openapi.yaml.

import type { paths } from "../spec/openapi.js";

type Method = "get" | "post" | "delete";

type Operations = {
  [Path in keyof paths]: {
    [M in Method]: paths[Path][M] extends object
      ? { route: `${Uppercase<M>} ${Path}`; operation: paths[Path][M] }
      : never;
  }[Method];
}[keyof paths];

type Operation<R> = Extract<Operations, { route: R }>["operation"];
type Json<T> = T extends { content: { "application/json": infer Body } } ? Body : undefined;
type Responses<R> = Operation<R>["responses"];

/** A method and a path as the spec writes it, such as `GET /v1/datasets/{id}/curation/lock`. */
export type Route = Extract<Operations["route"], `${string} /v1/${string}`>;

export type Request<R extends Route> = Pick<Operation<R>["parameters"], "path" | "query"> & {
  body?: Json<Operation<R>["requestBody"]>;
} & RequestOptions;

export type ResponseBody<R extends Route> = Json<
  Responses<R>[keyof Responses<R> & (200 | 201 | 204)]
>;

export interface RequestOptions {
  signal?: AbortSignal;
  /** 30 s by default. Set it above any `waitSeconds`. */
  timeoutMs?: number;
  /** Lets the request outlive the page. */
  keepalive?: boolean;
}

export interface AnyRequest extends RequestOptions {
  path?: Record<string, unknown>;
  query?: Record<string, unknown>;
  body?: unknown;
}

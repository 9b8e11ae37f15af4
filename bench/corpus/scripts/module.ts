// Input for esbuild. It is repeated, with a number added to each top-level name.
export enum StateCopy {
  Waiting,
  Running = 1 << 2,
  Done = Running | 1,
}

export interface JobCopy<T> {
  readonly name: string;
  options?: { retries?: number; tags?: string[] };
  run(attempt: number): Promise<T>;
}

export class QueueCopy<T> {
  #jobs: JobCopy<T>[] = [];
  state = StateCopy.Waiting;

  constructor(private readonly limit: number = 4 * 1024) {}

  add(...jobs: JobCopy<T>[]): this {
    if (this.#jobs.length + jobs.length > this.limit) {
      throw new RangeError(`more than ${this.limit} jobs: ${jobs.map(({ name }) => name)}`);
    }
    this.#jobs = [...this.#jobs, ...jobs];
    return this;
  }

  async drain(): Promise<Record<string, T>> {
    let results: Record<string, T> = {};
    this.state = StateCopy.Running;
    for (const job of this.#jobs) {
      for (let attempt = 0; attempt <= (job.options?.retries ?? 0); attempt++) {
        try {
          results = { ...results, [job.name.replace(/\s+/g, "-")]: await job.run(attempt) };
          break;
        } catch (error) {
          if (!(error instanceof RangeError) && job.options?.tags?.includes("fatal")) throw error;
        }
      }
    }
    this.state = StateCopy.Done;
    return results;
  }
}

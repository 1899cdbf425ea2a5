export type Message = {
    id?: string;
    type: string;
    content: string | Block[];
    [key: string]: any;
};
export type Block = {
    type?: string;
    text?: string;
    index?: number;
};
export type StreamEvent = {
    id?: string;
    event: string;
    data: any;
};
export type ThreadState = {
    values: Record<string, any>;
    next: string[];
    tasks: {
        interrupts?: unknown[];
    }[];
    checkpoint: {
        checkpoint_id?: string | null;
        [key: string]: unknown;
    };
};
export declare function textOf({ content }: Message): string;
export declare function hasCaughtUp(reply: Message[], shown: Message[]): boolean;
export declare class Snapshot {
    #private;
    constructor(values: Record<string, any>, sent: Message[], messagesKey: string);
    get messages(): Message[];
    add({ event, data }: StreamEvent): void;
    toState(threadId: string): ThreadState;
}

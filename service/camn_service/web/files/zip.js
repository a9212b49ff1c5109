// Writes a zip without compression: pictures are compressed already.

import { refusal } from "../shell/errors.js";
import { crc32 } from "./crc32.js";

const VERSION = 20;
const UTF8_NAMES = 0x800;
const FIRST_DAY = 33; // 1 January 1980, as MS-DOS counts

/** Resolve to a zip of [path, Blob] pairs. */
export async function writeZip(entries) {
  const files = [];
  const directory = [];
  let offset = 0;
  for (const [path, blob] of entries) {
    const name = new TextEncoder().encode(path);
    const sum = crc32(new Uint8Array(await blob.arrayBuffer()));
    const shared = [u16(VERSION, UTF8_NAMES, 0, 0, FIRST_DAY), u32(sum, blob.size, blob.size), u16(name.length, 0)];
    files.push(new Blob([u32(0x04034b50), ...shared, name, blob]));
    directory.push(u32(0x02014b50), u16(VERSION), ...shared, u16(0, 0, 0), u32(0, offset), name);
    offset += files.at(-1).size;
    if (offset >= 2 ** 32) throw refusal("The zip would be over 4 GB. Remove some pictures.");
  }
  const listing = new Blob(directory);
  const end = [u32(0x06054b50), u16(0, 0, entries.length, entries.length), u32(listing.size, offset), u16(0)];
  return new Blob([...files, listing, ...end], { type: "application/zip" });
}

const u16 = (...numbers) => Uint8Array.from(numbers.flatMap((each) => [each, each >>> 8]));
const u32 = (...numbers) => u16(...numbers.flatMap((each) => [each, each >>> 16]));

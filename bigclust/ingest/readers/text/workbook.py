"""One sheet of a workbook. It is turned into text, and then meets the same rules as a CSV file."""

import json
import signal
import subprocess
import sys

from bigclust.errors import InputError
from bigclust.ingest.readers.table import ReadOptions, Table
from bigclust.ingest.readers.text import sheet_to_text
from bigclust.ingest.readers.text.delimited import table_of_text
from bigclust.ingest.readers.text.lines import Text
from bigclust.ingest.sources.files import File
from bigclust.text import listed


def read(file: File, options: ReadOptions) -> Table:
    sheet = File(file.scratch / "sheet.txt")
    sheet.name = file.name
    arguments = [sheet_to_text.__file__, str(file.local), str(sheet.address), options.key or ""]
    done = subprocess.run([sys.executable, "-P", *arguments], capture_output=True, check=False)
    said = json.loads(done.stdout) if done.stdout else done.stderr.decode(errors="replace").strip()[-200:]
    if done.returncode == sheet_to_text.SEVERAL_SHEETS:
        raise InputError(f"{file} has the sheets {listed(said)}. Choose one of them with --key.")
    is_out_of_memory = done.returncode == -signal.SIGABRT or b"MemoryError" in done.stderr
    if done.returncode == sheet_to_text.TOO_LARGE or is_out_of_memory:
        raise InputError(
            f"{file} has too large a sheet: the limit is {sheet_to_text.MAX_CELLS:,} cells, from the first "
            "that is filled to the last. Delete stray cells far from the table (Ctrl+End finds the last), or "
            "save the sheet as CSV."
        )
    if done.returncode:
        raise InputError(f"Cannot read the workbook {file}: {said}. Save it again as .xlsx.")
    table = table_of_text(Text(sheet, "utf-8", sheet_to_text.SEPARATOR, is_sheet=True), options)
    if said:
        table.notes.append(f"{file}: read the only visible sheet that is like data, and not {listed(said)}.")
    return table

"""Case files, made in memory."""

import csv
import io
import zipfile

import openpyxl

from oryxeval import load_cases


def save_and_load(folder, content, name="cases.csv", **options):
    """Save text or bytes as a file, and give its cases."""
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_cases(path, **options).rows


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def workbook(change=None, **tabs):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in tabs.items():
        tab = book.create_sheet(title)
        for row in rows:
            tab.append(row)
    if change:
        change(book.worksheets[0])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def repacked(content, change):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return out.getvalue()

import pathway as pw

from benchmarks.jobs.pathway_tables import run_table


def split(line):
    return line.split(" ")


def job(settings):
    lines = pw.io.plaintext.read(settings.input, mode="static")
    words = lines.select(word=pw.apply(split, pw.this.data)).flatten(pw.this.word)
    return words.groupby(pw.this.word).reduce(pw.this.word, n=pw.reducers.count())


run_table(job)

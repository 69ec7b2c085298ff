"""Names that some library, protocol or shell reads as something else, with their decoys."""

ODD_NAMES = [
    *("f1.csv", "f[1].csv"),
    *("a", "a?", "a?versionId=1", "a*", "a#b"),
    *("a b", "a%20b", "a+b", "100%", "a&b=c", "me@home", "{a,b}", "$HOME", "a;b"),
    *("it's", 'say "hi"', ".dot", " lead", "-l", "~"),
    "cafe\u0301",  # Decomposed, which Java's URLs compose.
    "ðø©¢¾²½µ®÷¶þ~日本",
]

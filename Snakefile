include: "workflow/Snakefile"


# An included file's default target does not count.
rule everything:
    default_target: True
    input:
        rules.all.input,
    localrule: True

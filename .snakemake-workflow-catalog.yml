usage:
  mandatory-flags:
    desc: The rules call the slopewise package, which must be installed beside Snakemake (see README.md).
    flags: --force-use-threads
  software-stack-deployment:
    conda: false
    apptainer: false
    apptainer+conda: false
  report: true

from biconjugate.cli import main

main()

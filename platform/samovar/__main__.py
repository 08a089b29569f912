from samovar.cli import main

main()

from doomq.cli import main

main()

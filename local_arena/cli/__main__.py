from local_arena.cli import main

main()

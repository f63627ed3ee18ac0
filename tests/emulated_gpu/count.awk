# Reads function names, and writes for each an entry point that counts the call and goes on to emulated_NAME.
# While emu_idle is not 0, the functions that would keep a card busy succeed at once.
BEGIN {
    work = "^cu(LaunchKernel|Memset|Memcpy(HtoD|DtoD|Peer)|blas[SD][a-z]|blas.*[gG]emm)"
    work = work "|^cudnn.*(Forward|Backward|ReduceTensor|AddTensor|TransformTensor|Execute)"
}
{
    print ".text; .globl " $1 "; .type " $1 ", @function; " $1 ": lock incq calls+" (NR - 1) * 8 "(%rip)"
    if ($1 ~ work && $1 !~ /^cudnn(Get|Find)/) print "cmpl $0, idle(%rip); jne succeed"
    print "jmp emulated_" $1 "@PLT"
    names = names $1 " "
}
END {
    print "succeed: xorl %eax, %eax; ret"
    print ".data; .globl emu_calls, emu_idle, emu_names"
    print ".align 8; emu_calls: calls: .zero " NR * 8
    print "emu_idle: idle: .long 0"
    print "emu_names: .asciz \"" names "\""
    print ".section .note.GNU-stack, \"\", @progbits"
}

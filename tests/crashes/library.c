/* It is built without patch sites, so only the crash can name its function. */
void library_store(volatile char *place)
{
    *place = 1;
}
